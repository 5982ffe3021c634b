"""The dashboard and the game viewer, served by Tornado."""
