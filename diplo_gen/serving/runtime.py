"""What runs one version of a model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from numpy.typing import NDArray

from diplo_gen.protos import serving_pb2 as pb

Arrays = Mapping[str, NDArray[Any]]

DEFAULT_SIGNATURE = "serving_default"


class Runtime(Protocol):
    """Any thread may run it. It is freed when the last request lets go of it."""

    @property
    def signatures(self) -> Mapping[str, pb.SignatureDef]: ...

    def run(
        self, signature_name: str, inputs: Arrays, outputs: Sequence[str], deadline: float
    ) -> Arrays:
        """Names and types have been checked, shapes have not. Raises StatusError."""


@dataclass(frozen=True)
class RuntimeSettings:
    nb_intra_op_threads: int = 0  # 0 is one a core
    nb_inter_op_threads: int = 0  # likewise; -1 runs a request in the thread that brought it
    gpu_memory_fraction: float = 0.0  # 0 takes memory as it is needed
    tags: Sequence[str] = ("serve",)
    allows_xla: bool = False
    nb_warmup_rounds: int = 1
