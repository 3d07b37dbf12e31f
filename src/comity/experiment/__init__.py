"""Training, comparing and evaluating. Results are plain objects; nothing here prints or draws."""
