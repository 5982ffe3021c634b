"""What only the Open Inference Protocol has. The shared contract is in test_client.py."""

import asyncio
from dataclasses import replace

import grpc
import numpy as np
import pytest

from diplo_gen import GameError, InputError, RunError, TensorSpec, as_hparams
from diplo_gen.base.dialling import Route
from diplo_gen.learning.checking.check import check_player
from diplo_gen.models.inference.backend import Endpoint
from diplo_gen.models.inference.connecting import connected
from diplo_gen.models.inference.interfaces import Signature
from diplo_gen.models.inference.native_adapter import NATIVE_SIGNATURE, SAMPLE_ORDERS
from tests.drawing_model import drawing_model
from tests.fake_kserve import FakeKServe
from tests.fake_serving import fake_serving, simple_model
from tests.games import play, without_ids


@pytest.fixture
def kserve():
    with fake_serving(FakeKServe()) as server:
        yield server


def game_on(server, **hparams):
    hparams = {"serving": server.address, "max_nb_years": 2} | hparams
    return without_ids(play("model", hparams=hparams))


def call(server, method, *arguments, version=None):
    async def ask():
        async with connected(Endpoint(server.address, "player", version), waits=False) as backend:
            return await getattr(backend, method)(*arguments)

    return asyncio.run(ask())


@pytest.mark.parametrize("draws_orders", [False, True])
@pytest.mark.parametrize(
    "habits",
    [
        {},
        {"typed_fields": True, "names_version": False},
        {"wants_columns": True},
        {"reports_batch": False},
        {"wants_columns": True, "reports_batch": False},
    ],
    ids=str,
)
def test_a_seed_gives_the_game_of_tensorflow_serving(fake, kserve, habits, draws_orders):
    vars(kserve).update(habits)
    for server in (fake, kserve) if draws_orders else ():
        server.signature, server.model = SAMPLE_ORDERS, drawing_model
    assert game_on(kserve) == game_on(fake)


@pytest.mark.parametrize(("version", "recorded"), [(7, 7), ("v1.2", 0), ("007", 0)])
def test_a_server_without_numbered_versions_plays_its_own_choice(kserve, version, recorded):
    kserve.versions["player"], kserve.lists_versions = version, version != 7
    assert list(call(kserve, "get_versions", (), True)) == [0]
    phase = game_on(kserve).phases[0]
    assert set(phase.model_versions.values()) == {recorded}


def test_an_unlisted_version_is_pinned_only_if_the_server_looks_at_numbers(kserve):
    kserve.versions["player"], kserve.lists_versions = 7, False
    assert list(call(kserve, "get_versions", {0, 7, 8}, False)) == [7]
    kserve.heeds_version = False
    assert list(call(kserve, "get_versions", {0, 7, 8}, False)) == [0]


def test_strings_travel_both_ways(kserve):
    specs = {"text": TensorSpec("string", (None, 2))}
    kserve.signature, kserve.model = Signature("any", specs, specs), dict
    inputs = {"text": np.array([["é", ""], [b"a\0", b"bc"]], object)}
    for kserve.typed_fields in (False, True):
        outputs = call(kserve, "predict", "any", inputs).outputs
        assert outputs["text"].tolist() == [["é".encode(), b""], [b"a\0", b"bc"]]


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({}, "its metadata lists no inputs; it should list board_state"),
        ({"phase": TensorSpec("int32", (None, 4))}, r"'phase' has the shape \[None, 4\]"),
        ({"phase": TensorSpec("bf16", (None, 3))}, "'phase' is not of type int32"),
    ],
)
def test_a_model_that_does_not_fit_is_refused_with_the_cause(kserve, inputs, message):
    kserve.signature = replace(NATIVE_SIGNATURE, inputs=inputs and NATIVE_SIGNATURE.inputs | inputs)
    with pytest.raises(InputError, match=message):
        game_on(kserve)


@pytest.mark.parametrize(
    "edit",
    [lambda reply: reply.raw_contents.pop(), lambda reply: reply.outputs[1].shape.append(2)],
)
def test_a_malformed_reply_is_held_against_the_version(kserve, edit):
    kserve.edit_reply = edit
    with pytest.raises(GameError, match=r"version 1 .* 'values' does not hold"):
        game_on(kserve)


@pytest.mark.slow
def test_check_passes_a_model_that_declares_its_gamma_in_a_column(kserve):
    def model(inputs):
        return simple_model(inputs) | {"gamma": np.full(len(inputs["phase"]), 0.5, np.float32)}

    kserve.model, kserve.wants_columns = model, True
    (findings,) = check_player("model", {"serving": kserve.address})
    assert (findings.failed, findings.origin.gamma) == ([], 0.5)


def test_the_token_goes_over_tls_to_a_server_that_asks_for_it(certificate, monkeypatch):
    cert, key = certificate
    server = FakeKServe()
    server.credentials = grpc.ssl_server_credentials([(key.read_bytes(), cert.read_bytes())])
    server.token = "0123456789abcdef" * 2
    monkeypatch.setenv("DIPLO_GEN_TLS_CA", str(cert))
    with fake_serving(server):
        with pytest.raises(RunError, match="UNAUTHENTICATED"):
            call(server, "get_signatures")
        monkeypatch.setenv("DIPLO_GEN_TOKEN", server.token)
        assert game_on(server).phases


def test_the_token_never_leaves_the_machine_in_the_clear():
    with pytest.raises(InputError, match=r"use TLS, as kserve\+tls://gpu.invalid:8001"):
        Route("kserve://gpu.invalid:8001").authorization("secret")


@pytest.mark.parametrize("address", ["kserve://host", "tls://kserve://host:1", "triton://host:1"])
def test_a_wrong_address_is_told_the_prefixes(address):
    with pytest.raises(InputError, match=r"HOST:PORT.* kserve\+tls://"):
        as_hparams({"serving": address})
