"""The play of one game."""
