"""The networks of the languages other than English, which learn from their own corpora and from the English ones."""
