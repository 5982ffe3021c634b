"""Our own networks in C++, which play and learn without TensorFlow."""
