"""Files in and out, labels, and splits. One reader serves every command."""
