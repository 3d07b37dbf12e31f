"""What moderators say about texts."""
