"""Positions as questions: what a model or a search makes of games that it is not playing."""
