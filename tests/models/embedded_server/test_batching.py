"""Server-side batching. Batches run when full: the long time-out takes timing out of the tests."""

import math
import threading
import time

import numpy as np
import pytest
import tensorflow as tf

from diplo_gen.models.embedded_server.batching import BatchScheduler
from diplo_gen.models.embedded_server.config import BatchingSettings
from diplo_gen.models.embedded_server.metrics import ServerMetrics
from diplo_gen.models.embedded_server.status import StatusError
from tests.commands import ROOT
from tests.games import run
from tests.model_servers import embedded_only
from tests.models.embedded_server.servers import model_server, refusal, side_by_side
from tests.models.inference.test_batching import play_together
from tests.saved_models import write_echo, write_player, write_saved_model, write_scaler

WHEN_FULL = "batch_timeout_micros { value: 100000000 }"
PADDING = "pad_variable_length_inputs: true"


def batching(base, size, *lines):
    (base / "batching").write_text("\n".join([f"max_batch_size {{ value: {size} }}", *lines]))
    flags = ["--enable_batching", f"--batching_parameters_file={base / 'batching'}"]
    return model_server(f"--model_base_path={base}", *flags)


def floats(*rows):
    return {"x": np.array(rows, np.float32)}


@pytest.fixture
def base(tmp_path):
    return write_scaler(tmp_path, 1).parent


def test_requests_are_merged_and_each_is_padded_with_its_own_first_element(base):
    with batching(base, 4, WHEN_FULL, PADDING) as stubs:
        requests = [floats([7], [8]), floats([1, 2, 3]), floats([5, 6])]
        replies = side_by_side(stubs.predict, requests)
    assert [reply["y"].tolist() for reply in replies] == [
        [[7, 7, 7], [8, 7, 7]],
        [[1, 2, 3]],
        [[5, 6, 5]],
    ]
    assert [reply["rows"].tolist() for reply in replies] == [[4, 4], [4], [4]]


@pytest.mark.parametrize(
    ("padding", "narrow", "code"),
    [("", [1], "FAILED_PRECONDITION"), (PADDING, [], "INVALID_ARGUMENT")],
)
def test_requests_that_cannot_be_merged_fail_together(base, padding, narrow, code):
    with batching(base, 2, WHEN_FULL, padding) as stubs:
        requests = [floats(narrow), floats([1, 2])]
        assert side_by_side(lambda it: refusal(stubs.predict, it), requests) == [code, code]


def test_a_lone_request_runs_at_the_time_out_rounded_up_to_an_allowed_size(base):
    lines = ["batch_timeout_micros { value: 20000 }", "allowed_batch_sizes: [2, 4, 8]"]
    with batching(base, 8, *lines) as stubs:
        reply = stubs.predict(floats([1], [2], [3]))
    assert (reply["y"].tolist(), reply["rows"].tolist()) == ([[1], [2], [3]], [4, 4, 4])


def test_splitting_spreads_a_request_but_still_refuses_one_over_the_limit(base):
    lines = [
        "enable_large_batch_splitting { value: true }",
        "max_execution_batch_size { value: 2 }",
    ]
    with batching(base, 5, *lines) as stubs:
        reply = stubs.predict(floats([1], [2], [3], [4], [5]))
        assert reply["y"].ravel().tolist() == [1, 2, 3, 4, 5]
        assert reply["rows"].tolist() == [2, 2, 2, 2, 1]
        assert refusal(stubs.predict, floats(*[[1]] * 6)) == "INVALID_ARGUMENT"


@pytest.mark.parametrize("seed", [7, [1, 2]])
def test_an_input_that_is_not_by_row_is_refused_only_with_batching_on(tmp_path, seed):
    write_echo(tmp_path, x="float32", seed="int32")
    inputs = floats([1], [2], [3]) | {"seed": seed}
    with model_server(f"--model_base_path={tmp_path}") as stubs:
        assert stubs.predict(inputs)["out_seed"].tolist() == seed
    with batching(tmp_path, 8) as stubs:
        assert refusal(stubs.predict, inputs) == "INVALID_ARGUMENT"


def test_an_output_that_is_not_by_row_is_refused(tmp_path):
    write_saved_model(tmp_path / "1", {"x": ("float32", None)}, lambda x: {"y": tf.reduce_sum(x)})
    with batching(tmp_path, 8) as stubs:
        assert refusal(stubs.predict, floats([1])) == "FAILED_PRECONDITION"


def test_a_version_may_bring_its_own_parameters(base):
    (base / "1/batching_params.pbtxt").write_text("max_batch_size { value: 1 }")
    flags = ["--enable_batching", "--enable_per_model_batching_parameters"]
    with model_server(f"--model_base_path={base}", *flags) as stubs:
        assert refusal(stubs.predict, floats([1], [2])) == "INVALID_ARGUMENT"


class HeldModel:
    """Runs only when it is let."""

    signatures = device = None

    def __init__(self):
        self.is_running, self.may_end = threading.Event(), threading.Event()

    def run(self, signature_name, inputs, outputs, deadline):
        self.is_running.set()
        self.may_end.wait(60)
        return inputs


@embedded_only("it tests our scheduler without a server")
def test_a_full_queue_is_unavailable_and_a_request_may_time_out_in_it(tmp_path):
    settings = BatchingSettings(1, 1, most_enqueued=1, nb_threads=1)
    scheduler, model = BatchScheduler(settings, False, ServerMetrics(False)), HeldModel()
    runtime = scheduler.wrap(model, tmp_path)

    def ask(is_first):
        if not is_first:
            model.is_running.wait(60)
        try:
            runtime.run("", floats([1]), ["x"], math.inf if is_first else time.monotonic())
        except StatusError as error:
            model.may_end.set()  # One is queued by now, since this one found no room.
            return error.code.name
        return "OK"

    assert sorted(side_by_side(ask, [True, False, False])) == [
        "OK",
        "RESOURCE_EXHAUSTED",
        "UNAVAILABLE",
    ]
    scheduler.close()


def test_our_client_plays_the_same_games_with_batching_on_or_off(tmp_path):
    write_player(tmp_path / "1")

    def games(*flags):
        with model_server(f"--model_base_path={tmp_path}", *flags) as stubs:
            played = run(play_together(stubs, 6, batch_size=2))
            with stubs.fetch("/monitoring/prometheus/metrics") as reply:
                return played, reply.read().decode()

    # With a time-out, the two requests in flight share a batch.
    shipped = (ROOT / "serving/batching.config").read_text()
    (tmp_path / "batching").write_text(shipped.replace("{ value: 0 }", "{ value: 20000 }"))
    monitoring = f"--monitoring_config_file={ROOT / 'serving/monitoring.config'}"
    flags = ["--enable_batching", f"--batching_parameters_file={tmp_path / 'batching'}", monitoring]
    (batched, metrics), (unbatched, _) = games(*flags), games()
    assert batched == unbatched
    assert ":tensorflow:serving:batching_session:queuing_latency_count" in metrics
