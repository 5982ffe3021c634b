"""`diplo-gen model-server`, with TensorFlow Serving's flags."""

import argparse
import logging
import threading
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from diplo_gen.base.errors import InputError
from diplo_gen.base.ports import check_port, host_and_port
from diplo_gen.base.processes import count_cores
from diplo_gen.cli.arguments import (
    Parser,
    add_server_flags,
    folder_path,
    given_access,
    port_number,
    whole_number,
)
from diplo_gen.models.embedded_server.config import (
    BatchingSettings,
    checked_models,
    model_config,
    read_config,
    read_metrics_path,
)
from diplo_gen.models.embedded_server.rest_server import RestSettings
from diplo_gen.models.embedded_server.runtime import RuntimeSettings
from diplo_gen.models.embedded_server.server import ModelServer, ServerSettings
from diplo_gen.models.embedded_server.status import StatusError
from diplo_gen.models.embedded_server.versions import Retries
from diplo_gen.models.model_folders import check_base_path
from diplo_gen.protos.serving_config_pb2 import ModelConfigList, ModelServerConfig

log = logging.getLogger(__name__)


def _truth(text: str) -> bool:
    if text.lower() not in ("true", "false", "1", "0"):
        raise argparse.ArgumentTypeError(f"should be true or false, not {text!r}")
    return text.lower() in ("true", "1")


def _fraction(text: str) -> float:
    if not 0 <= float(text) <= 1:
        raise argparse.ArgumentTypeError(f"should be from 0 to 1, not {text}")
    return float(text)


def _channel_arguments(text: str) -> list[tuple[str, int | str]]:
    pairs = [pair.partition("=") for pair in text.split(",") if pair]
    if not all(key and equals for key, equals, _ in pairs):
        raise argparse.ArgumentTypeError(f"should be KEY=VALUE,KEY=VALUE, not {text!r}")
    number = whole_number(-(2**31), 2**31 - 1)
    return [(key, number(it) if it.lstrip("-").isdecimal() else it) for key, _, it in pairs]


_count, _threads = whole_number(0, 2**31), whole_number(0, 4096)
_NB_HANDLERS = 4 * count_cores()

# By name: how it is read, its default, and its help.
_FLAGS: dict[str, tuple[Callable[[str], Any], Any, str]] = {
    "model_name": (str, "player", "the name that requests use"),
    "model_base_path": (folder_path, None, "has the version folders"),
    "model_config_file": (folder_path, None, "lists models; overrides the two flags above"),
    "model_config_file_poll_wait_seconds": (_count, 0, "between reads of it; 0 reads it once"),
    "allow_version_labels_for_unavailable_models": (_truth, False, "for new labels only"),
    "file_system_poll_wait_seconds": (_count, 1, "between looks for versions; 0 looks once"),
    "max_num_load_retries": (_count, 5, "of a version that fails to load"),
    "load_retry_interval_micros": (whole_number(0), 60_000_000, "between them"),
    "enable_model_warmup": (_truth, True, "run a version's warm-up requests before it answers"),
    "num_request_iterations_for_warmup": (_count, 1, "runs of each"),
    "port": (port_number, 8500, "gRPC; 0 picks a free one, or with a socket path opens none"),
    "grpc_socket_path": (folder_path, None, "a unix socket for gRPC"),
    "grpc_max_threads": (
        whole_number(1, 4096),
        _NB_HANDLERS,
        "requests beyond so many are refused",
    ),
    "grpc_channel_arguments": (_channel_arguments, None, "KEY=VALUE,KEY=VALUE"),
    "enable_grpc_healthcheck_service": (_truth, False, "answer grpc.health.v1.Health/Check"),
    "enable_serialization_as_tensor_content": (_truth, False, "reply so, not in typed fields"),
    "rest_api_port": (port_number, None, "turns REST on; with --port 0, 0 picks a free one"),
    "rest_api_num_threads": (whole_number(1, 4096), _NB_HANDLERS, "requests handled at once"),
    "rest_api_timeout_in_ms": (_count, 30_000, "0 is none"),
    "rest_api_enable_cors_support": (_truth, False, "let any web page call it"),
    "monitoring_config_file": (folder_path, None, "turns on Prometheus, on the REST port"),
    "enable_batching": (_truth, False, "merge requests"),
    "batching_parameters_file": (folder_path, None, "how"),
    "enable_per_model_batching_parameters": (_truth, False, "by each version's own file"),
    "tensorflow_intra_op_parallelism": (_threads, 0, "threads in one operation; 0 is one a core"),
    "tensorflow_inter_op_parallelism": (_threads, 0, "operations at once; 0 is one a core"),
    "tensorflow_session_parallelism": (_threads, 0, "sets both"),
    "per_process_gpu_memory_fraction": (_fraction, 0.0, "0 takes memory as it is needed"),
    "saved_model_tags": (str, "serve", "with commas between them"),
    "xla_cpu_compilation_enabled": (_truth, False, "TensorFlow Serving needs it; here XLA is on"),
    "xla_gpu_compilation_enabled": (_truth, False, "likewise"),
}
# These change nothing here, and are taken so that TensorFlow Serving's command lines work.
_IDLE_FLAGS: dict[str, Callable[[str], Any]] = {
    "num_load_threads": _threads,
    "num_unload_threads": _threads,
    "flush_filesystem_caches": _truth,
    "remove_unused_fields_from_bundle_metagraph": _truth,
    "enable_profiler": _truth,
    "skip_initialize_tpu": _truth,
}
_METAVARS: dict[object, str] = {_truth: "BOOL", folder_path: "PATH", str: "TEXT"}


def read_settings(parser: Parser, words: Sequence[str]) -> ServerSettings:
    idle = {name: (kind, None, argparse.SUPPRESS) for name, kind in _IDLE_FLAGS.items()}
    for name, (kind, default, text) in (_FLAGS | idle).items():
        shown = text if default is None else f"{text} (default: {str(default).lower()})"
        bare = {"nargs": "?", "const": True} if kind is _truth else {}
        metavar = _METAVARS.get(kind, "VALUE")
        parser.add_flag(name, type=kind, default=default, help=shown, metavar=metavar, **bare)
    add_server_flags(parser)
    return _settings(parser.parse(words))


def model_server(parser: Parser, words: Sequence[str]) -> int:
    settings = read_settings(parser, words)
    host, scheme = settings.access.host, settings.access.scheme
    if settings.port:
        check_port(host, settings.port)  # Now, rather than after a long load.
    try:
        server = ModelServer(settings)
        if server.port:
            print(f"listening on {host_and_port(host, server.port)}", flush=True)
        if settings.socket_path:
            print(f"listening on unix:{settings.socket_path.absolute()}", flush=True)
        if server.rest_port:
            print(f"REST at {scheme}://{host_and_port(host, server.rest_port)}", flush=True)
        server.serve_until(threading.Event())
    except KeyboardInterrupt:
        log.info("stopped")
    return 0


def _settings(flags: argparse.Namespace) -> ServerSettings:
    return ServerSettings(
        _models(flags),
        config_file=flags.model_config_file,
        config_poll_seconds=flags.model_config_file_poll_wait_seconds,
        allows_early_labels=flags.allow_version_labels_for_unavailable_models,
        poll_seconds=flags.file_system_poll_wait_seconds,
        retries=Retries(flags.max_num_load_retries, flags.load_retry_interval_micros / 1e6),
        runtime=_runtime(flags),
        batching=_batching(flags),
        batching_is_per_model=flags.enable_per_model_batching_parameters,
        replies_as_content=flags.enable_serialization_as_tensor_content,
        access=given_access(flags, may_lack_token=True),  # TensorFlow Serving's clients have none.
        port=None if flags.grpc_socket_path and not flags.port else flags.port,
        socket_path=flags.grpc_socket_path,
        nb_grpc_threads=flags.grpc_max_threads,
        grpc_options=flags.grpc_channel_arguments or (),
        has_health_service=flags.enable_grpc_healthcheck_service,
        rest=_rest(flags),
    )


def _models(flags: argparse.Namespace) -> ModelServerConfig:
    if flags.model_config_file:
        config = read_config(flags.model_config_file, ModelServerConfig)
    elif flags.model_base_path:
        model = model_config(flags.model_name, flags.model_base_path)
        config = ModelServerConfig(model_config_list=ModelConfigList(config=[model]))
    else:
        raise InputError("give --model_base_path or --model_config_file")
    try:
        for model in checked_models(config).values():
            check_base_path(Path(model.base_path))
    except StatusError as error:
        raise InputError(str(error)) from None
    return config


def _runtime(flags: argparse.Namespace) -> RuntimeSettings:
    intra, inter = flags.tensorflow_intra_op_parallelism, flags.tensorflow_inter_op_parallelism
    if intra and inter and flags.tensorflow_session_parallelism:
        raise InputError("give --tensorflow_session_parallelism or the two flags that it sets")
    if not (intra or inter):
        intra = inter = flags.tensorflow_session_parallelism
    nb_rounds = max(1, flags.num_request_iterations_for_warmup)
    return RuntimeSettings(
        # Left to themselves, the frameworks count cores that a CPU quota does not give.
        nb_intra_op_threads=intra or count_cores(),
        nb_inter_op_threads=inter or (-1 if intra == 1 else count_cores()),
        gpu_memory_fraction=flags.per_process_gpu_memory_fraction,
        tags=flags.saved_model_tags.split(","),
        nb_warmup_rounds=nb_rounds if flags.enable_model_warmup else 0,
    )


def _batching(flags: argparse.Namespace) -> BatchingSettings | None:
    file = flags.batching_parameters_file
    if file and not flags.enable_batching:
        raise InputError("--batching_parameters_file needs --enable_batching")
    if not flags.enable_batching:
        return None
    return BatchingSettings.read(file) if file else BatchingSettings()


def _rest(flags: argparse.Namespace) -> RestSettings | None:
    file = flags.monitoring_config_file
    metrics_path = read_metrics_path(file) if file else None
    # To TensorFlow Serving 0 means off. It refuses --port 0 alone, which leaves that case to us.
    picks_ports = flags.port == flags.rest_api_port == 0 and not flags.grpc_socket_path
    if not (flags.rest_api_port or picks_ports):
        return None
    return RestSettings(
        flags.rest_api_port,
        flags.rest_api_num_threads,
        flags.rest_api_timeout_in_ms / 1000,
        flags.rest_api_enable_cors_support,
        metrics_path,
    )
