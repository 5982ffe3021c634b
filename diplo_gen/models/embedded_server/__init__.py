"""The embedded model server, which stands in for TensorFlow Serving."""
