"""Agents that play for a server from any machine."""
