"""Models made of the user's own functions."""
