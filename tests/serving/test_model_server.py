"""The embedded server, as the official TensorFlow Serving stubs see it."""

import shutil

import grpc
import numpy as np
import pytest
import tensorflow as tf
from tensorflow_serving.apis import (
    get_model_metadata_pb2,
    get_model_status_pb2,
    model_service_pb2_grpc,
    predict_pb2,
    prediction_log_pb2,
    prediction_service_pb2_grpc,
)

from diplo_gen import Game, model_inputs
from tests.commands import Background, wait_for


def boards(count=3):
    games = [Game() for _ in range(count)]
    for year, game in enumerate(games):
        game.play_out("random", last_year=1900 + 3 * year)
    return games


def request_for(games):
    request = predict_pb2.PredictRequest()
    request.model_spec.name = "player"
    for name, array in model_inputs(games).items():
        request.inputs[name].CopyFrom(tf.make_tensor_proto(array))
    return request


def predict(address, request):
    with grpc.insecure_channel(address) as channel:
        return prediction_service_pb2_grpc.PredictionServiceStub(channel).Predict(request, 30)


def test_it_answers_in_typed_fields_what_the_saved_model_computes(serving, model_folder):
    reply = predict(serving, request_for(boards()))
    spec = reply.model_spec
    assert (spec.name, spec.version.value, spec.signature_name) == ("player", 1, "serving_default")
    signature = tf.saved_model.load(model_folder / "1").signatures["serving_default"]
    for name, expected in signature(**model_inputs(boards())).items():
        assert reply.outputs[name].float_val
        np.testing.assert_allclose(tf.make_ndarray(reply.outputs[name]), expected, atol=1e-5)


def test_a_boards_answer_depends_neither_on_the_batch_nor_on_its_padding(serving):
    games = boards()
    request, inputs = request_for(games), model_inputs(games)
    padded = np.where(inputs["candidates"] == 0, inputs["candidates"][0, 0], inputs["candidates"])
    request.inputs["candidates"].CopyFrom(tf.make_tensor_proto(padded))
    together = tf.make_ndarray(predict(serving, request).outputs["logits"])
    for game, row in zip(games, together, strict=True):
        (alone,) = tf.make_ndarray(predict(serving, request_for([game])).outputs["logits"])
        np.testing.assert_allclose(row[: len(alone)], alone, atol=1e-4)
        assert len(set(alone)) > len(alone) // 2


def test_the_export_has_a_warm_up_request_that_it_answers(serving, model_folder):
    (record,) = tf.data.TFRecordDataset(model_folder / "1/assets.extra/tf_serving_warmup_requests")
    request = prediction_log_pb2.PredictionLog.FromString(record.numpy()).predict_log.request
    request.model_spec.name = "player"
    assert tf.make_ndarray(predict(serving, request).outputs["values"]).shape == (1, 7)


def test_metadata_unpacks_as_the_official_message(serving):
    request = get_model_metadata_pb2.GetModelMetadataRequest(metadata_field=["signature_def"])
    request.model_spec.name = "player"
    with grpc.insecure_channel(serving) as channel:
        reply = prediction_service_pb2_grpc.PredictionServiceStub(channel).GetModelMetadata(request)
    signatures = get_model_metadata_pb2.SignatureDefMap()
    assert reply.metadata["signature_def"].Unpack(signatures)
    assert set(signatures.signature_def["serving_default"].outputs) == {"logits", "values"}


def as_floats(request):
    request.inputs["phase"].CopyFrom(tf.make_tensor_proto([[0.0] * 3]))


def out_of_range(request):
    ids = tf.make_ndarray(request.inputs["candidates"]) + 10**6
    request.inputs["candidates"].CopyFrom(tf.make_tensor_proto(ids))


@pytest.mark.parametrize(
    ("spoil", "code"),
    [
        (lambda r: setattr(r.model_spec, "name", ""), "INVALID_ARGUMENT"),
        (lambda r: setattr(r.model_spec, "name", "other"), "NOT_FOUND"),
        (lambda r: setattr(r.model_spec.version, "value", 2), "NOT_FOUND"),
        (lambda r: setattr(r.model_spec, "version_label", "stable"), "INVALID_ARGUMENT"),
        (lambda r: setattr(r.model_spec, "signature_name", "other"), "FAILED_PRECONDITION"),
        (lambda r: r.inputs.pop("phase"), "INVALID_ARGUMENT"),
        (lambda r: r.output_filter.append("other"), "INVALID_ARGUMENT"),
        (as_floats, "INVALID_ARGUMENT"),
        (out_of_range, "INVALID_ARGUMENT"),
    ],
)
def test_a_bad_request_gets_tf_servings_code(serving, spoil, code):
    request = request_for(boards(1))
    spoil(request)
    with pytest.raises(grpc.RpcError) as caught:
        predict(serving, request)
    assert caught.value.code().name == code


def test_a_new_version_takes_over_and_a_broken_one_does_not(model_folder, tmp_path):
    def publish(version):
        shutil.copytree(model_folder / "1", tmp_path / "staging").rename(tmp_path / str(version))

    def version_served():
        request = get_model_status_pb2.GetModelStatusRequest()
        request.model_spec.name = "player"
        with grpc.insecure_channel(address) as channel:
            reply = model_service_pb2_grpc.ModelServiceStub(channel).GetModelStatus(request)
        return reply.model_version_status[0].version

    publish(1)
    with Background("model-server", f"--model_base_path={tmp_path}", "--port=0") as server:
        address = server.read_line().split()[-1]
        publish(2)
        wait_for(lambda: version_served() == 2)
        (tmp_path / "3").mkdir()
        wait_for(lambda: "version 2 goes on serving" in server.errors)
        assert predict(address, request_for(boards(1))).model_spec.version.value == 2
