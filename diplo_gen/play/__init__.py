"""Who plays, where a game starts, and the play itself."""
