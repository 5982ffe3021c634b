"""A model server with the bundled network, as the official stubs see it."""

import numpy as np
import pytest
import tensorflow as tf
from tensorflow_serving.apis import get_model_status_pb2, prediction_log_pb2

from diplo_gen import Game, model_inputs
from tests.models.embedded_server.servers import Stubs, predict_request, refusal


@pytest.fixture(scope="module")
def stubs(serving):
    with Stubs(serving) as stubs:
        yield stubs


def boards(count=3):
    games = [Game() for _ in range(count)]
    for year, game in enumerate(games):
        game.play_out("random", last_year=1900 + 3 * year)
    return games


@pytest.mark.slow
def test_it_answers_in_typed_fields_what_the_saved_model_computes(stubs, model_folder):
    inputs = model_inputs(boards())
    reply = stubs.prediction.Predict(predict_request(inputs))
    spec = reply.model_spec
    assert (spec.name, spec.version.value, spec.signature_name) == ("player", 1, "serving_default")
    signature = tf.saved_model.load(model_folder / "1").signatures["serving_default"]
    for name, expected in signature(**inputs).items():
        assert not reply.outputs[name].tensor_content
        np.testing.assert_allclose(tf.make_ndarray(reply.outputs[name]), expected, atol=1e-4)


def test_a_boards_answer_depends_neither_on_the_batch_nor_on_its_padding(stubs):
    games = boards()
    inputs = model_inputs(games)
    padded = np.where(inputs["candidates"] == 0, inputs["candidates"][0, 0], inputs["candidates"])
    together = stubs.predict(inputs | {"candidates": padded})["logits"]
    for game, row in zip(games, together, strict=True):
        (alone,) = stubs.predict(model_inputs([game]))["logits"]
        np.testing.assert_allclose(row[: len(alone)], alone, atol=1e-4)
        assert len(set(alone)) > len(alone) // 2


def test_the_export_has_a_warm_up_request_that_it_answers(stubs, model_folder):
    (record,) = tf.data.TFRecordDataset(model_folder / "1/assets.extra/tf_serving_warmup_requests")
    request = prediction_log_pb2.PredictionLog.FromString(record.numpy()).predict_log.request
    request.model_spec.name = "player"
    assert tf.make_ndarray(stubs.prediction.Predict(request).outputs["values"]).shape == (1, 7)


def test_a_filter_picks_the_outputs(stubs):
    request = predict_request(model_inputs(boards(1)))
    request.output_filter.append("values")
    assert list(stubs.prediction.Predict(request).outputs) == ["values"]


def test_metadata_unpacks_as_the_official_message(stubs):
    assert {"logits", "values"} <= set(stubs.metadata()["serving_default"].outputs)


def test_bad_requests_for_metadata_and_status_get_tf_servings_codes(stubs):
    assert refusal(stubs.metadata, fields=[]) == "INVALID_ARGUMENT"
    assert refusal(stubs.metadata, fields=["signature_def", "other"]) == "INVALID_ARGUMENT"
    assert refusal(stubs.metadata, "other") == "NOT_FOUND"
    assert refusal(stubs.statuses, "other") == "NOT_FOUND"
    assert refusal(stubs.statuses, version=2) == "NOT_FOUND"
    without_spec = get_model_status_pb2.GetModelStatusRequest()
    assert refusal(stubs.models.GetModelStatus, without_spec) == "INVALID_ARGUMENT"


def with_input(name, values):
    return lambda request: request.inputs[name].CopyFrom(tf.make_tensor_proto(values))


def misnamed(request):
    request.inputs["season"].CopyFrom(request.inputs["phase"])
    del request.inputs["phase"]


def out_of_range(request):
    with_input("candidates", tf.make_ndarray(request.inputs["candidates"]) + 10**6)(request)


@pytest.mark.parametrize(
    ("spoil", "code"),
    [
        (lambda r: r.ClearField("model_spec"), "INVALID_ARGUMENT"),
        (lambda r: setattr(r.model_spec, "name", ""), "INVALID_ARGUMENT"),
        (lambda r: setattr(r.model_spec, "name", "other"), "NOT_FOUND"),
        (lambda r: setattr(r.model_spec, "name", "é" * 50_000), "NOT_FOUND"),
        (lambda r: setattr(r.model_spec.version, "value", 2), "NOT_FOUND"),
        (lambda r: setattr(r.model_spec, "version_label", "stable"), "INVALID_ARGUMENT"),
        (lambda r: setattr(r.model_spec, "signature_name", "other"), "FAILED_PRECONDITION"),
        (lambda r: r.inputs.pop("phase"), "INVALID_ARGUMENT"),
        (with_input("seed", [1]), "INVALID_ARGUMENT"),
        (misnamed, "INVALID_ARGUMENT"),
        (lambda r: setattr(r.inputs["phase"], "tensor_content", b"short"), "INVALID_ARGUMENT"),
        (lambda r: r.output_filter.append("other"), "INVALID_ARGUMENT"),
        (lambda r: r.output_filter.extend(["values", "values"]), "INVALID_ARGUMENT"),
        (with_input("phase", [[0.0] * 3]), "INVALID_ARGUMENT"),
        (with_input("board_state", np.zeros((1, 80, 35), np.uint8)), "INVALID_ARGUMENT"),
        (out_of_range, "INVALID_ARGUMENT"),
    ],
)
def test_a_bad_request_gets_tf_servings_code(stubs, spoil, code):
    request = predict_request(model_inputs(boards(1)))
    spoil(request)
    assert refusal(stubs.prediction.Predict, request) == code
