"""The bundled network, and its export as a SavedModel."""
