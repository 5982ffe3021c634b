"""Serving models, asking them, and the bundled one."""
