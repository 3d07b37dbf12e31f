"""Tables in and out of files. One reader and one writer serve every command."""
