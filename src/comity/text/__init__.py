"""The one normaliser and tokeniser. It reads UTF-8 bytes and keeps offsets into the original text."""
