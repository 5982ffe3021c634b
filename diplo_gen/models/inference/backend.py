"""What runs a model, as its callers see it. TensorFlow Serving's client is one such backend."""

from collections.abc import Collection, Mapping
from typing import Any, NamedTuple, Protocol

from numpy.typing import NDArray

from diplo_gen.base.errors import RunError
from diplo_gen.protos.serving_pb2 import SignatureDef


class Endpoint(NamedTuple):
    """Where a model is, and which version of it. Equal ones give the same answers."""

    address: str
    model_name: str
    version: int | None = None
    folder: str = ""  # what the user knows it by, if this command has loaded it

    def __str__(self) -> str:
        where = f"in {self.folder}" if self.folder else f"{self.model_name!r} at {self.address}"
        model = f"the model {where}"
        return model if self.version is None else f"version {self.version} of {model}"


class LoadState(NamedTuple):
    """Of one version. With neither field set, it is being loaded."""

    is_ready: bool = False
    error: str = ""


class Prediction(NamedTuple):
    outputs: dict[str, NDArray[Any]]
    version: int
    digest: str = ""  # of the files that answered, if the backend knows it


class NoModelError(RunError):
    """The server answers, but has no such model or version."""


class RequestRefusedError(RunError):
    """The backend has the version, and will not run the request on it."""


class TooLargeError(RequestRefusedError):
    """It might run the same boards in smaller requests."""


class Backend(Protocol):
    """One endpoint. Make it, call it and close it on one event loop.

    A call may be cancelled. One that fails raises RunError, and leaves the backend usable.
    """

    @property
    def problem(self) -> str:
        """Why calls are waiting, if they are."""

    async def get_versions(
        self, watched: Collection[int], in_full: bool
    ) -> Mapping[int, LoadState]:
        """The newest that is ready, and any of the `watched` that is ready, loading or failed.

        `in_full` asks for all that are ready, which may be slow.
        """

    async def get_signatures(self) -> Mapping[str, SignatureDef]:
        """Those of the endpoint's version, by name. One may be `interfaces.UNNAMED`."""

    async def predict(self, signature_name: str, inputs: Mapping[str, NDArray[Any]]) -> Prediction:
        """Runs the endpoint's version. The outputs may be read-only."""

    async def close(self) -> None: ...
