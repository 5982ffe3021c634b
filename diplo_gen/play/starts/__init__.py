"""Start strategies."""
