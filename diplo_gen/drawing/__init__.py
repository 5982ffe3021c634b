"""The board, as SVG."""
