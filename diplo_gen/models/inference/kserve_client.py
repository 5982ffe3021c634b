"""An asyncio client of the Open Inference Protocol (KServe v2), which Triton and others speak."""

from collections.abc import Collection, Mapping
from typing import Any, NamedTuple, cast

import grpc

from diplo_gen.models.inference.answer_checks import DECLARED_OUTPUTS
from diplo_gen.models.inference.backend import (
    Endpoint,
    LoadState,
    NoModelError,
    Prediction,
    RequestRefusedError,
)
from diplo_gen.models.inference.interfaces import UNNAMED, Tensors
from diplo_gen.models.inference.kserve_tensors import as_signature, read_outputs, serialize_request
from diplo_gen.models.inference.native_adapter import SAMPLE_ORDERS
from diplo_gen.models.inference.retrying import CALL_DEADLINE, QUICK_DEADLINE, RetryingChannel
from diplo_gen.protos import open_inference_pb2 as pb
from diplo_gen.protos.serving_pb2 import SignatureDef

UNNUMBERED = 0  # stands for the server's own choice, if it lists no numbered version
_HIGHEST = 2**63 - 1


class _KServeStubs:
    """Each takes a serialized request."""

    def __init__(self, channel: grpc.aio.Channel) -> None:
        def stub(name: str, reply: Any) -> "grpc.aio.UnaryUnaryMultiCallable[bytes, Any]":
            path = f"/inference.GRPCInferenceService/{name}"
            return channel.unary_unary(path, response_deserializer=reply.FromString)

        self.metadata = stub("ModelMetadata", pb.ModelMetadata)
        self.ready = stub("ModelReady", pb.Readiness)
        self.infer = stub("ModelInfer", pb.InferReply)
        self.index = stub("RepositoryIndex", pb.RepositoryIndex)


class _RequestLayout(NamedTuple):
    """How one version is asked."""

    head: pb.InferRequest  # without inputs
    signature: SignatureDef
    columns: frozenset[str]  # the inputs that it takes as [B, 1] if they are [B]


class KServeClient:
    """The `Backend` for that protocol. It `waits` as a `RetryingChannel` does."""

    def __init__(self, endpoint: Endpoint, waits: bool = True) -> None:
        self._endpoint = endpoint
        self._layout: _RequestLayout | None = None
        self._channel: RetryingChannel[_KServeStubs] = RetryingChannel(
            endpoint, waits, _KServeStubs, (lambda stubs: stubs.ready, self._query(None))
        )

    @property
    def problem(self) -> str:
        return self._channel.problem

    async def close(self) -> None:
        await self._channel.close()

    async def get_versions(self, watched: Collection[int], in_full: bool) -> dict[int, LoadState]:
        listed = await self._list_versions()
        ready = await (
            self._find_ready(listed, watched, in_full) if listed else self._find_unlisted(watched)
        )
        if not ready:
            address, name, *_ = self._endpoint
            raise NoModelError(f"the server at {address} has no version of {name!r} that is ready")
        missing = {*watched} - {*ready, UNNUMBERED}
        states = await self._explain_missing(missing) if missing else {}
        return states | dict.fromkeys(ready, LoadState(is_ready=True))

    async def get_signatures(self) -> Mapping[str, SignatureDef]:
        """A model has one. It may stand for any name, and its inputs show which of ours it is."""
        signature = (await self._get_layout()).signature
        draws_orders = "uniforms" in signature.inputs
        return {UNNAMED: signature} | ({SAMPLE_ORDERS.name: signature} if draws_orders else {})

    async def predict(self, signature_name: str, inputs: Tensors) -> Prediction:
        head, _, columns = await self._get_layout()
        shaped = {
            name: array[:, None] if name in columns and array.ndim == 1 else array
            for name, array in inputs.items()
        }
        request = serialize_request(head, shaped)
        reply = await self._channel.call(lambda stubs: stubs.infer, request, CALL_DEADLINE)
        outputs = read_outputs(reply)
        for name in outputs.keys() & DECLARED_OUTPUTS:
            if outputs[name].shape[1:] == (1,):
                outputs[name] = outputs[name][:, 0]
        version = _as_number(reply.model_version)
        if version is None:
            version = self._endpoint.version or UNNUMBERED
        return Prediction(outputs, version)

    def _query(self, version: int | None) -> bytes:
        query = pb.ModelQuery(name=self._endpoint.model_name, version=_as_text(version))
        return query.SerializeToString()

    async def _get_metadata(self, version: int | None) -> pb.ModelMetadata:
        query = self._query(version)
        reply = await self._channel.call(lambda stubs: stubs.metadata, query, QUICK_DEADLINE)
        return cast(pb.ModelMetadata, reply)

    async def _get_layout(self) -> _RequestLayout:
        if self._layout is None:
            version = self._endpoint.version
            if version == UNNUMBERED and not await self._list_versions():
                version = None
            metadata = await self._get_metadata(version)
            head = pb.InferRequest(
                model_name=self._endpoint.model_name, model_version=_as_text(version)
            )
            # With the batch left out, a column is declared as [1].
            columns = frozenset(
                tensor.name
                for tensor in metadata.inputs
                if len(tensor.shape) == 2 or tensor.shape == [1]
            )
            self._layout = _RequestLayout(head, as_signature(metadata), columns)
        return self._layout

    async def _list_versions(self) -> list[int]:
        """The highest first."""
        numbers = map(_as_number, (await self._get_metadata(None)).versions)
        return sorted((number for number in numbers if number is not None), reverse=True)

    async def _find_ready(
        self, listed: list[int], watched: Collection[int], in_full: bool
    ) -> list[int]:
        ready: list[int] = []
        for version in listed:
            is_wanted = in_full or not ready or version in watched
            if is_wanted and await self._is_ready(version) is not False:
                ready.append(version)
        return ready

    async def _find_unlisted(self, watched: Collection[int]) -> list[int]:
        """A server that lists no versions may yet know those that a learner has announced."""
        numbers = {*watched} - {UNNUMBERED}
        # One that has a version which nobody wrote does not look at the number.
        if numbers and not await self._is_ready(_HIGHEST):
            ready = [version for version in numbers if await self._is_ready(version)]
            if ready:
                return ready
        return [] if await self._is_ready(None) is False else [UNNUMBERED]

    async def _is_ready(self, version: int | None) -> bool | None:
        """None if the server will not say, as a gateway may not."""
        query = self._query(version)
        try:
            reply = await self._channel.call(lambda stubs: stubs.ready, query, QUICK_DEADLINE)
        except NoModelError:
            return False
        except RequestRefusedError:
            return None
        return bool(reply.ready)

    async def _explain_missing(self, versions: Collection[int]) -> dict[int, LoadState]:
        """Those that are loading or have failed to, if the server has the extension that tells."""
        try:
            index = await self._channel.call(lambda stubs: stubs.index, b"", QUICK_DEADLINE)
        except (NoModelError, RequestRefusedError):
            return {}
        states = {}
        for entry in index.entries:
            version = _as_number(entry.version)
            if (
                entry.name != self._endpoint.model_name
                or version is None
                or version not in versions
            ):
                continue
            if entry.state == "LOADING":
                states[version] = LoadState()
            elif entry.state == "UNAVAILABLE" and entry.reason not in ("", "unloaded"):
                states[version] = LoadState(error=entry.reason)
        return states


def _as_text(version: int | None) -> str:
    return "" if version is None else str(version)


def _as_number(version: str) -> int | None:
    """The protocol's versions are text. Only a number that spells the same can be asked for."""
    is_number = version.isdecimal() and len(version) < 20 and str(int(version)) == version
    return int(version) if is_number and int(version) <= _HIGHEST else None
