"""For learners in PyTorch: a decoder's loop, its export, and the stream as a data set."""

from diplo_gen.base.errors import require_extra

require_extra("torch", "torch", "diplo_gen.pytorch")

from diplo_gen.pytorch.decoding import decode_orders, export_program  # noqa: E402
from diplo_gen.pytorch.stream_dataset import StreamDataset  # noqa: E402

__all__ = ["StreamDataset", "decode_orders", "export_program"]
