"""What learns from the games, judges players, or plays for a server from afar."""
