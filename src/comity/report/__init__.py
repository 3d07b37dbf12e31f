"""Results as word lists, figures, JSON and a page."""
