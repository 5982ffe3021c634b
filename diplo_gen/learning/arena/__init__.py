"""Matches of one player against six of another."""
