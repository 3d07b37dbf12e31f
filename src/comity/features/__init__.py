"""Word and character n-grams, as counts or TF-IDF."""
