"""A model is data: how it reads a text, decides, explains and is saved."""
