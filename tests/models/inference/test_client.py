"""The contract of both protocols' clients, against a server that refuses or stalls."""

import asyncio
import itertools
import threading
import time

import pytest
from grpc import StatusCode

from diplo_gen import Game, RunError, model_inputs
from diplo_gen.models.inference import client, kserve_client, retrying
from diplo_gen.models.inference.backend import Endpoint
from diplo_gen.models.inference.connecting import connect
from diplo_gen.models.inference.retrying import RetryingChannel
from tests.commands import Background
from tests.fake_kserve import FakeKServe
from tests.fake_serving import FakeServing, fake_serving, simple_model
from tests.games import run
from tests.models.inference.test_batching import play_together
from tests.onnx_models import write_player


@pytest.fixture(params=[FakeServing, FakeKServe])
def fake(request):
    with fake_serving(request.param()) as server:
        yield server


def predict(fake, version=None):
    async def ask():
        serving = connect(Endpoint(fake.address, "player", version))
        try:
            return await serving.predict("", model_inputs([Game()]))
        finally:
            await serving.close()

    return asyncio.run(ask())


@pytest.mark.parametrize("code", [StatusCode.UNAVAILABLE, StatusCode.RESOURCE_EXHAUSTED])
def test_it_backs_off_from_a_busy_server(fake, code):
    fake.refusals = iter([code] * 4)
    began = time.monotonic()
    assert predict(fake).version == 1
    assert time.monotonic() - began > (0.02 + 0.04 + 0.08 + 0.16) / 2


def test_it_never_backs_off_for_more_than_half_a_second(fake, monkeypatch):
    fake.refusals, pauses = iter([StatusCode.UNAVAILABLE] * 12), []

    async def note(seconds):
        pauses.append(seconds)

    monkeypatch.setattr(asyncio, "sleep", note)
    predict(fake)
    assert (len(pauses), 0.25 <= max(pauses) <= 0.5) == (12, True)


def test_a_request_that_stalls_is_sent_again(fake, monkeypatch):
    for module in (client, kserve_client):
        monkeypatch.setattr(module, "CALL_DEADLINE", 0.3)
    calls, is_answered = itertools.count(), threading.Event()
    fake.model = lambda inputs: (next(calls) or is_answered.wait(20)) and simple_model(inputs)
    predict(fake)
    is_answered.set()
    assert len(fake.batches) > 1


def test_a_refusal_that_will_not_pass_is_not_retried(fake):
    fake.refusals = iter([StatusCode.INVALID_ARGUMENT])
    with pytest.raises(RunError, match=r"refused the request \(INVALID_ARGUMENT\)"):
        predict(fake)


def test_a_version_that_stays_missing_is_given_up_on_by_name(fake, monkeypatch):
    monkeypatch.setattr(retrying, "OUTAGE_PATIENCE", 0.2)
    with pytest.raises(RunError, match="no model 'player' of version 4"):
        predict(fake, version=4)


def test_a_full_queue_is_a_busy_server_and_not_one_that_is_away(fake, monkeypatch, caplog):
    monkeypatch.setattr(retrying, "OUTAGE_PATIENCE", 0)
    monkeypatch.setattr(retrying, "_QUIET_SECONDS_IF_BUSY", 0)
    fake.refusals = iter([StatusCode.UNAVAILABLE] * 2)
    fake.excuse = "The batch scheduling queue to which this task was submitted is full"
    assert predict(fake).version == 1
    assert ("is busy" in caplog.text, "cannot reach" in caplog.text) == (True, False)


@pytest.mark.slow
def test_many_clients_on_few_slots_slow_down_and_do_not_fail(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(retrying, "OUTAGE_PATIENCE", 0)
    inputs, nb_refused = model_inputs([Game()] * 16), 0
    describe = RetryingChannel._explain

    def count_refusal(*arguments):
        nonlocal nb_refused
        nb_refused += 1
        return describe(*arguments)

    async def work(address):
        serving = connect(Endpoint(address, "player"))
        await serving.get_signatures()
        for _ in range(5):
            await asyncio.gather(*(serving.predict("", inputs) for _ in range(2)))
        await serving.close()

    async def crowd(address):
        await asyncio.gather(*(work(address) for _ in range(64)))

    monkeypatch.setattr(RetryingChannel, "_explain", count_refusal)
    flags = ["--port=0", "--grpc_max_threads=16", "--enable_batching", "--batching_parameters_file"]
    (tmp_path / "batching").write_text("batch_timeout_micros { value: 20000 }")
    base_path = write_player(tmp_path / "player/1").parent
    with Background(
        "model-server", "--model_base_path", base_path, *flags, tmp_path / "batching"
    ) as server:
        asyncio.run(crowd(server.read_line().split()[-1]))
    assert nb_refused > 0
    assert not caplog.text


def test_at_most_two_requests_are_in_flight(fake):
    places, crowded = threading.Semaphore(2), []

    def model(inputs):
        crowded.append(not places.acquire(blocking=False))
        time.sleep(0.005)
        places.release()
        return simple_model(inputs)

    fake.model = model
    run(play_together(fake, 8, batch_size=1, max_nb_years=1))
    assert set(crowded) == {False}
