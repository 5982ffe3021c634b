"""From a version folder to a runtime that is ready to answer."""

import struct
from collections.abc import Iterator, Sequence
from pathlib import Path

from diplo_gen.base.errors import InputError, require_extra
from diplo_gen.models.embedded_server.batching import BatchScheduler
from diplo_gen.models.embedded_server.onnx_model import OnnxRuntime
from diplo_gen.models.embedded_server.runtime import (
    DEFAULT_SIGNATURE,
    Arrays,
    Runtime,
    RuntimeSettings,
    run_request,
)
from diplo_gen.models.embedded_server.saved_model import SavedModelLoader
from diplo_gen.models.model_folders import (
    KINDS_OF_MODEL,
    PROGRAM_FILES,
    is_saved_model,
)
from diplo_gen.protos import serving_pb2 as pb

_WARMUP_FILE = "assets.extra/tf_serving_warmup_requests"
_MOST_WARMUP_RECORDS = 1000
_RECORD_HEADER = struct.Struct("<QI")  # TFRecord: a length and its checksum
_RECORD_FOOTER_BYTES = 4


class VersionLoader:
    """One for each model."""

    def __init__(self, settings: RuntimeSettings, scheduler: BatchScheduler | None) -> None:
        self._settings = settings
        self._scheduler = scheduler
        self._saved_models = SavedModelLoader(settings)

    def __call__(self, folder: Path) -> Runtime:
        runtime: Runtime
        if is_saved_model(folder):
            runtime = self._saved_models.load(folder)
        elif files := [folder / name for name in PROGRAM_FILES if (folder / name).is_file()]:
            runtime = _Programs([self._load_program(file) for file in files])
        else:
            raise InputError(f"it holds no {KINDS_OF_MODEL}")
        if self._settings.nb_warmup_rounds:
            for request in _warmup_requests(folder / _WARMUP_FILE):
                for _ in range(self._settings.nb_warmup_rounds):
                    run_request(runtime, request)
        return self._scheduler.wrap(runtime, folder) if self._scheduler else runtime

    def _load_program(self, file: Path) -> Runtime:
        if file.suffix == ".onnx":
            return OnnxRuntime(file, self._settings)
        require_extra("torch", "torch", "a PyTorch model")
        from diplo_gen.models.embedded_server.torch_model import TorchRuntime

        return TorchRuntime(file, self._settings)


class _Programs:
    """The files of one version, each of which has only the default signature, as one model."""

    def __init__(self, programs: Sequence[Runtime]) -> None:
        self.device = programs[0].device
        self._by_name = {DEFAULT_SIGNATURE: programs[0]}
        for program in programs:
            if "uniforms" in program.signatures[DEFAULT_SIGNATURE].inputs:
                self._by_name.setdefault("sample_orders", program)
        self.signatures = {
            name: it.signatures[DEFAULT_SIGNATURE] for name, it in self._by_name.items()
        }

    def run(
        self, signature_name: str, inputs: Arrays, outputs: Sequence[str], deadline: float
    ) -> Arrays:
        return self._by_name[signature_name].run(DEFAULT_SIGNATURE, inputs, outputs, deadline)


def _warmup_requests(file: Path) -> Iterator[pb.PredictRequest]:
    data = file.read_bytes() if file.is_file() else b""
    offset = nb_records = 0
    while offset < len(data):
        nb_records += 1
        if nb_records > _MOST_WARMUP_RECORDS:
            raise InputError(f"{file.name} has more than {_MOST_WARMUP_RECORDS} records")
        start = offset + _RECORD_HEADER.size
        end = start + (_RECORD_HEADER.unpack_from(data, offset)[0] if start <= len(data) else 0)
        offset = end + _RECORD_FOOTER_BYTES
        if offset > len(data):
            raise InputError(f"{file.name} is cut short")
        record = pb.PredictionLog.FromString(data[start:end])
        if record.HasField("predict_log"):
            yield record.predict_log.request
