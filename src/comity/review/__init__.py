"""What moderators say about texts, and the queue of texts that wait for them."""
