"""The command line of `diplo-gen model-server`, and the files in serving/."""

import itertools
import re
import signal
import socket
import subprocess
import sys
import tempfile
from types import SimpleNamespace

import numpy as np
import pytest
from google.protobuf import text_format
from tensorflow_serving.config import model_server_config_pb2

from diplo_gen import InputError
from diplo_gen.models.embedded_server import server as server_module
from diplo_gen.models.embedded_server.config import read_config
from diplo_gen.protos import serving_config_pb2
from tests import onnx_models
from tests.commands import ROOT, Background, wait_for
from tests.model_servers import embedded_only
from tests.models.embedded_server.servers import (
    Stubs,
    model_server,
    predict_request,
    refusal,
    settings_of,
)
from tests.saved_models import write_broken, write_scaler


@pytest.fixture
def base(tmp_path):
    return write_scaler(tmp_path / "player", 1).parent


@embedded_only("it is about our command")
def test_the_command_serves_on_a_socket_without_tensorflow_and_stops_cleanly(tmp_path):
    base = onnx_models.write_scaler(tmp_path, 1).parent
    with (
        tempfile.TemporaryDirectory() as folder,  # A socket's path must be short.
        Background(
            "model-server",
            f"--model_base_path={base}",
            "--port=0",
            f"--grpc_socket_path={folder}/s",
        ) as server,
        Stubs(server.read_line().split()[-1]) as stubs,
    ):
        assert (stubs.address, stubs.scale()) == (f"unix:{folder}/s", 1)
        assert not server.process.net_connections("tcp")
        assert not [it.path for it in server.process.memory_maps() if "tensorflow" in it.path]
        server.process.send_signal(signal.SIGTERM)
        assert server.finish() == (0, "")


def test_messages_may_be_large_and_replies_may_be_in_tensor_content(base):
    large = np.ones((2000, 1000), np.float32)
    with model_server(
        f"--model_base_path={base}", "--enable_serialization_as_tensor_content"
    ) as it:
        reply = it.prediction.Predict(predict_request({"x": large}))
    assert reply.outputs["y"].tensor_content == large.tobytes()


def test_the_health_service_needs_its_flag(base):
    def check(*flags):
        with model_server(f"--model_base_path={base}", *flags) as stubs:
            return stubs.channel.unary_unary("/grpc.health.v1.Health/Check")(b"")

    assert check("--enable_grpc_healthcheck_service=true") == b"\x08\x01"  # status: SERVING
    assert refusal(check) == "UNIMPLEMENTED"


@embedded_only("it drives the server with a clock of its own")
@pytest.mark.parametrize(("flags", "served"), [([], 2), (["--file_system_poll_wait_seconds=0"], 1)])
def test_a_new_version_goes_unseen_only_without_polling(base, monkeypatch, flags, served):
    minutes, answers = itertools.count(0, 60), []
    monkeypatch.setattr(server_module, "time", SimpleNamespace(monotonic=lambda: next(minutes)))
    server = server_module.ModelServer(settings_of(f"--model_base_path={base}", *flags))
    write_scaler(base, 2)

    def ask_between_rounds(seconds):
        answers.append(stubs.scale())
        return len(answers) == 4

    with Stubs(f"127.0.0.1:{server.port}") as stubs:
        server.serve_until(SimpleNamespace(wait=ask_between_rounds))
    assert answers == [1, served, served, served]


@embedded_only("it is about our command")
def test_rest_is_off_with_tf_servings_value_for_off(base):
    assert settings_of(f"--model_base_path={base}", "--port=8500", "--rest_api_port=0").rest is None


BATCHING = "--model_base_path=BASE --enable_batching --batching_parameters_file=FILE"


@embedded_only("the messages are ours")
@pytest.mark.parametrize(
    ("flags", "text", "problem"),
    [
        ("", "", "give --model_base_path or --model_config_file"),
        ("--model_base_path=BASE/none", "", "there is no model folder"),
        ("--model_base_path=BASE --model_name=\udcff", "", "not named in UTF-8"),
        ("--model_base_path=BASE/1", "", "is one model"),
        ("--model_base_path=BASE --enable_batching=maybe", "", "true or false"),
        ("--model_base_path=BASE --ssl_config_file=FILE", "", "unknown flag"),
        ("--model_base_path=BASE --batching_parameters_file=FILE", "", "needs --enable_batching"),
        ("--model_base_path=BASE --monitoring_config_file=BASE", "", "cannot read"),
        ("--model_base_path=BASE --grpc_socket_path=BASE/none/s", "", "cannot listen"),
        ("--model_config_file=FILE", "model_config_list { typo: 1 }", 'no field named "typo"'),
        ("--model_config_file=FILE", "", "needs a model_config_list"),
        (BATCHING, "max_batch_size: 8", "is not a BatchingParameters"),
        (BATCHING, "max_batch_size { value: 0 }", "max_batch_size should be from 1"),
        (BATCHING, "allowed_batch_sizes: [4, 8]", "must rise, and end at max_batch_size"),
        (BATCHING, "allowed_batch_sizes: [8, 4, 1000]", "must rise"),
    ],
)
def test_a_mistake_is_named(base, tmp_path, flags, text, problem):
    (tmp_path / "file").write_text(text)
    words = flags.replace("BASE", str(base)).replace("FILE", str(tmp_path / "file")).split()
    with pytest.raises(InputError, match=problem):
        model_server(*words).__enter__()


def test_a_broken_first_version_is_named(base):
    write_broken(base / "2")
    with pytest.raises(InputError, match=f"{base}/2"):
        model_server(f"--model_base_path={base}", "--max_num_load_retries=0").__enter__()


@embedded_only("it shares the port if it can")
def test_a_grpc_port_in_use_is_named(base):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        flags = [f"--model_base_path={base}", f"--port={taken.getsockname()[1]}"]
        with pytest.raises(InputError, match="already in use"):
            model_server(*flags).__enter__()


def test_a_rest_port_in_use_is_logged_and_grpc_answers(base):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        flags = [f"--model_base_path={base}", f"--rest_api_port={taken.getsockname()[1]}"]
        with model_server(*flags) as stubs:
            assert stubs.scale() == 1
            wait_for(lambda: re.search("REST is off|Failed to start HTTP", stubs.read_log()))


def test_the_official_message_reads_the_model_config_as_ours_does():
    file = ROOT / "serving/models.config"
    official = text_format.Parse(file.read_text(), model_server_config_pb2.ModelServerConfig())
    assert official.model_config_list.config[0].name == "player"
    ours = read_config(file, serving_config_pb2.ModelServerConfig)
    assert ours.SerializeToString() == official.SerializeToString()


SIGNALLED_IN_A_FINALISER = """
import signal, sys, weakref
from diplo_gen.cli.main import main
from diplo_gen.models.embedded_server.onnx_model import OnnxRuntime

def load(runtime, *arguments, plainly=OnnxRuntime.__init__):
    plainly(runtime, *arguments)
    weakref.finalize(runtime, signal.raise_signal, int(sys.argv[1])).atexit = False

OnnxRuntime.__init__ = load
signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job starts without it.
sys.exit(main(sys.argv[2:]))
"""


@embedded_only("it is about our command")
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.slow
def test_a_signal_that_comes_while_a_version_is_unloaded_stops_it(tmp_path, stop):
    base = onnx_models.write_scaler(tmp_path, 1).parent
    words = [str(stop.value), "model-server", "--port=0", f"--model_base_path={base}"]
    script = [sys.executable, "-c", SIGNALLED_IN_A_FINALISER, *words]
    with subprocess.Popen(script, stdout=subprocess.PIPE, text=True) as server:
        try:
            assert "listening" in server.stdout.readline()
            onnx_models.write_scaler(base, 2)
            assert server.wait(60) == 0
        finally:
            server.kill()
