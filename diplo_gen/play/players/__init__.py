"""Who plays, and where each player's model is."""
