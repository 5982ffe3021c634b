"""Players, start strategies and the play of one game."""
