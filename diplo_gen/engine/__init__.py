"""The C++ core and its Python face: maps, orders, adjudication and features."""

from diplo_gen.base.errors import require_compiled

require_compiled(f"{__name__}._core")
