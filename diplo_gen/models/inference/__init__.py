"""The TensorFlow Serving client, the batcher and the model adapters."""
