"""What all compiled code stands on: the decorators, machine primitives, hash tables and threads."""
