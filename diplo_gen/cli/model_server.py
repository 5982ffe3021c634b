"""`diplo-gen model-server`."""

import argparse
import logging
import os
import threading
from collections.abc import Sequence

from diplo_gen.cli.arguments import Parser, folder_path, port_number, whole_number
from diplo_gen.config.errors import require_extra
from diplo_gen.inference.model_folders import check_base_path
from diplo_gen.protos.listening import host_and_port

log = logging.getLogger(__name__)


def _prepare_tensorflow(purpose: str) -> None:
    require_extra("serving", "tensorflow_serving", purpose)
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")


def _truth(text: str) -> bool:
    if text.lower() not in ("true", "false", "1", "0"):
        raise argparse.ArgumentTypeError(f"should be true or false, not {text!r}")
    return text.lower() in ("true", "1")


def model_server(parser: Parser, words: Sequence[str]) -> int:
    parser.add_flag("model_name", default="player", metavar="NAME", help="default: player")
    parser.add_flag(
        "model_base_path",
        type=folder_path,
        required=True,
        metavar="DIR",
        help="has version folders",
    )
    parser.add_flag("host", default="127.0.0.1", help="default: 127.0.0.1")
    parser.add_flag(
        "port", type=port_number, default=8500, help="default: 8500; 0 picks a free one"
    )
    parser.add_flag(
        "file_system_poll_wait_seconds",
        type=whole_number(0),
        default=1,
        metavar="SECONDS",
        help="between looks for a new version; 0 looks once (default: 1)",
    )
    parser.add_flag(
        "tensorflow_intra_op_parallelism",
        type=whole_number(0, 4096),
        default=0,
        metavar="THREADS",
        help="for one operation (default: 0, one a core)",
    )
    parser.add_flag(
        "enable_serialization_as_tensor_content",
        type=_truth,
        nargs="?",
        const=True,
        default=False,
        metavar="BOOL",
        help="reply in tensor_content, not in the typed fields",
    )
    arguments = parser.parse(words)
    check_base_path(arguments.model_base_path)
    _prepare_tensorflow("model-server")
    from diplo_gen.serving.server import ModelServer, ServerSettings

    server = ModelServer(
        ServerSettings(
            {arguments.model_name: arguments.model_base_path},
            arguments.host,
            arguments.port,
            arguments.file_system_poll_wait_seconds,
            arguments.tensorflow_intra_op_parallelism,
            arguments.enable_serialization_as_tensor_content,
        )
    )
    print(f"listening on {host_and_port(arguments.host, server.port)}", flush=True)
    try:
        server.serve_until(threading.Event())
    except KeyboardInterrupt:
        log.info("stopped")
    return 0
