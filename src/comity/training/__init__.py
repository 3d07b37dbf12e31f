"""The one way a model is fitted."""
