"""The arena and reports."""
