"""Game trajectories for reinforcement learning on no-press Diplomacy.

The names in `__init__.pyi`, and those of `diplo_gen.env`, `diplo_gen.jax`, `diplo_gen.mila` and
`diplo_gen.pytorch`, are the public interface.
"""

import lazy_loader

__version__ = "0.2.0"

# Each is imported when first used, so that a worker or a model server loads only its own part.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
