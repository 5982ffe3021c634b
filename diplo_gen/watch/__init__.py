"""Looking at a run: its figures, its boards and its web pages."""
