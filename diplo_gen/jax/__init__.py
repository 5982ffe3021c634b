"""For learners in JAX: a decoder's loop, and a network's way into a model that can be served."""

from diplo_gen.base.errors import require_extra

require_extra("jax", "jax", "diplo_gen.jax")

from diplo_gen.jax.decoding import decode_orders  # noqa: E402
from diplo_gen.jax.exporting import Program, export_program  # noqa: E402

__all__ = ["Program", "decode_orders", "export_program"]
