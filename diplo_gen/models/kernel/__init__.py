"""Our own networks in C++, which play and learn without TensorFlow."""

from diplo_gen.base.errors import require_compiled

require_compiled(f"{__name__}._kernel")
