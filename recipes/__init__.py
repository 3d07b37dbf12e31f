"""Builds the bundled model from the public corpora. See recipes/README.md."""
