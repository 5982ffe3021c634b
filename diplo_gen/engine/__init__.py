"""The C++ core and its Python face: maps, orders, adjudication and features."""
