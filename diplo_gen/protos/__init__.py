"""Generated messages, and the zlib, framing and tensor codecs."""
