"""Monte Carlo tree search for simultaneous moves."""
