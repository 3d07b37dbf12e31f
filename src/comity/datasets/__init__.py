"""Labelled texts: their labels, ratings and splits."""
