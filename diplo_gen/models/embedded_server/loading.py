"""From a version folder to a runtime that is ready to answer."""

import struct
from collections.abc import Iterator
from pathlib import Path

from diplo_gen.base.errors import InputError
from diplo_gen.models.embedded_server.batching import BatchScheduler
from diplo_gen.models.embedded_server.model_folders import ONNX_FILE, is_saved_model
from diplo_gen.models.embedded_server.onnx_model import OnnxRuntime
from diplo_gen.models.embedded_server.runtime import Runtime, RuntimeSettings, run_request
from diplo_gen.models.embedded_server.saved_model import SavedModelLoader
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
        elif (folder / ONNX_FILE).is_file():
            runtime = OnnxRuntime(folder / ONNX_FILE, self._settings)
        else:
            raise InputError(f"it holds neither saved_model.pb nor {ONNX_FILE}")
        if self._settings.nb_warmup_rounds:
            for request in _warmup_requests(folder / _WARMUP_FILE):
                for _ in range(self._settings.nb_warmup_rounds):
                    run_request(runtime, request)
        return self._scheduler.wrap(runtime, folder) if self._scheduler else runtime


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
