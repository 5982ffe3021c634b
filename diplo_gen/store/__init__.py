"""The run folder, and game files of every kind."""
