"""The HTTP server: Perspective's protocol, a native API, and a page."""
