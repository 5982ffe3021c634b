"""TensorFlow Serving's configuration files, and what it refuses in them."""

import itertools
from dataclasses import dataclass
from pathlib import Path
from typing import Self, TypeVar

from google.protobuf import text_format
from google.protobuf.message import Message

from diplo_gen.base.errors import InputError
from diplo_gen.base.files import read_small_text
from diplo_gen.base.processes import count_cores
from diplo_gen.models.embedded_server.status import invalid
from diplo_gen.protos.serving_config_pb2 import (
    BatchingParameters,
    ModelConfig,
    ModelServerConfig,
    MonitoringConfig,
)

M = TypeVar("M", bound=Message)

_PLATFORM = "tensorflow"
_METRICS_PATH = "/monitoring/prometheus/metrics"


def read_config(file: Path, kind: type[M]) -> M:
    try:
        return text_format.Parse(read_small_text(file), kind())
    except text_format.ParseError as error:
        raise InputError(f"{file} is not a {kind.__name__}: {str(error)[:300]}") from None


def model_config(name: str, base_path: Path) -> ModelConfig:
    try:
        config = ModelConfig(name=name, base_path=str(base_path.absolute()))
    except ValueError:
        raise InputError(
            f"the model {name!r} in {str(base_path)!r} is not named in UTF-8"
        ) from None
    config.model_platform = _PLATFORM
    return config


def checked_models(config: ModelServerConfig) -> dict[str, ModelConfig]:
    """By name. Raises StatusError."""
    if not config.HasField("model_config_list"):
        raise invalid("the model config needs a model_config_list")
    models: dict[str, ModelConfig] = {}
    for model in config.model_config_list.config:
        if not model.name or model.name in models:
            raise invalid(f"each model needs a name of its own, which {model.name!r} is not")
        if not model.base_path.startswith("/") or "\0" in model.base_path:
            raise invalid(f"{model.name} needs an absolute base_path, not {model.base_path!r}")
        platform = model.model_platform, model.model_type
        if platform not in ((_PLATFORM, 0), ("", ModelConfig.TENSORFLOW)):
            raise invalid(f'{model.name} needs model_platform: "{_PLATFORM}", and no model_type')
        models[model.name] = model
    return models


def read_metrics_path(file: Path) -> str | None:
    """None if the file does not turn Prometheus on."""
    prometheus = read_config(file, MonitoringConfig).prometheus_config
    return (prometheus.path or _METRICS_PATH) if prometheus.enable else None


@dataclass(frozen=True)
class BatchingSettings:
    most_request_rows: int = 1000
    most_batch_rows: int = 1000
    splits_requests: bool = False
    timeout_seconds: float = 0.0
    most_enqueued: int = 10
    nb_threads: int = count_cores()
    allowed_sizes: tuple[int, ...] = ()
    pads: bool = False

    @classmethod
    def read(cls, file: Path) -> Self:
        given = read_config(file, BatchingParameters)

        def number(name: str, default: int, least: int = 1, most: int = 2**31) -> int:
            if not given.HasField(name):  # type: ignore[arg-type]
                return default
            value: int = getattr(given, name).value
            if not least <= value <= most:
                raise InputError(f"{file}: {name} should be from {least} to {most}, not {value}")
            return value

        most_rows = number("max_batch_size", cls.most_request_rows)
        splits = given.enable_large_batch_splitting.value
        sizes = tuple(given.allowed_batch_sizes)
        if sizes and (sizes[-1] != most_rows or any(a >= b for a, b in itertools.pairwise(sizes))):
            raise InputError(f"{file}: allowed_batch_sizes must rise, and end at max_batch_size")
        return cls(
            most_rows,
            number("max_execution_batch_size", most_rows, most=most_rows) if splits else most_rows,
            splits,
            number("batch_timeout_micros", 0, least=0) / 1e6,
            number("max_enqueued_batches", cls.most_enqueued),
            number("num_batch_threads", cls.nb_threads, most=4096),
            sizes,
            given.pad_variable_length_inputs,
        )
