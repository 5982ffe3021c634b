"""Which versions a model has, and which of them can play."""
