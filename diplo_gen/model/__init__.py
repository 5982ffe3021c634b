"""The bundled network and its export."""
