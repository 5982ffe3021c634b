"""Figures from saved games and run folders."""
