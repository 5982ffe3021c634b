"""SavedModels other than ours, and what a new version costs."""

import math
import shutil

import numpy as np
import pytest
import tensorflow as tf
from tensorflow_serving.apis import prediction_log_pb2

from diplo_gen import InputError
from diplo_gen.models.embedded_server import saved_model
from diplo_gen.models.embedded_server.loading import VersionLoader
from diplo_gen.models.embedded_server.runtime import RuntimeSettings
from diplo_gen.models.embedded_server.status import StatusError
from tests.model_servers import server_process
from tests.models.embedded_server.servers import Stubs, predict_request, refusal

SETTINGS = RuntimeSettings()


def signature(function, *spec, **options):
    return tf.function(
        lambda x: {"y": function(x)}, [tf.TensorSpec(*spec, "x")], autograph=False, **options
    )


@pytest.fixture(scope="module")
def versions(tmp_path_factory):
    """Version n multiplies by n. 1 to 4 have one graph, and 5 another, with a table."""
    base, model = tmp_path_factory.mktemp("versions"), tf.Module()
    model.scale = tf.Variable(1.0)
    signatures = {
        "serving_default": signature(
            lambda x: model.scale * tf.reshape(x, [-1, 6]), (None, 2, 3), tf.float32
        ),
        "text": signature(lambda x: x + "!", None, tf.string),
        "compiled": signature(lambda x: x + 1, None, tf.float32, jit_compile=True),
    }
    tf.saved_model.save(model, base / "1", signatures)
    for number in (2, 3, 4):
        model.scale.assign(number)
        tf.saved_model.save(model, base / str(number), signatures)
        shutil.copy(base / "1/saved_model.pb", base / str(number))
    model.table = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer([0], [5.0]), 0.0)
    lookup = signature(lambda x: x * model.table.lookup(tf.constant(0)), None, tf.float32)
    tf.saved_model.save(model, base / "5", lookup)
    return base


@pytest.fixture(scope="module")
def stubs(versions, tmp_path_factory):
    base = tmp_path_factory.mktemp("served")
    (base / "2").symlink_to(versions / "2")
    with (
        server_process(f"--model_base_path={base}", "--xla_cpu_compilation_enabled") as server,
        Stubs(server.address) as stubs,
    ):
        yield stubs


@pytest.mark.slow
def test_shapes_are_not_compared_with_the_signature(stubs):
    assert stubs.predict({"x": np.ones((1, 3, 2), np.float32)})["y"].tolist() == [[2] * 6]
    assert stubs.predict({"x": np.ones((0, 2, 3), np.float32)})["y"].shape == (0, 6)
    assert refusal(stubs.predict, {"x": np.ones(5, np.float32)}) == "INVALID_ARGUMENT"


def test_the_signature_that_initialises_is_no_way_to_predict(stubs):
    assert refusal(stubs.predict, {}, signature="__saved_model_init_op") == "OUT_OF_RANGE"


def test_strings_short_and_long_go_in_and_come_out(stubs):
    texts = [[b"", b"a\0"], [b"\xff" * 100, b"b"]]
    expected = [[text + b"!" for text in row] for row in texts]
    assert stubs.predict({"x": texts}, signature="text")["y"].tolist() == expected
    assert stubs.predict({"x": b"one"}, signature="text")["y"].tolist() == b"one!"


def test_a_model_may_be_compiled_by_xla(stubs):
    assert stubs.predict({"x": [1.0]}, signature="compiled")["y"] == [2]


def scale_of(runtime):
    inputs = {"x": np.ones(6, np.float32)}
    return runtime.run("serving_default", inputs, ["y"], math.inf)["y"].flat[0]


@pytest.fixture
def full_loads(monkeypatch):
    loads, session = [], saved_model.GraphSession
    monkeypatch.setattr(
        saved_model,
        "GraphSession",
        lambda path, *rest: loads.append(path.name) or session(path, *rest),
    )
    return loads


def test_a_session_is_reused_only_once_let_go_and_only_for_its_own_graph(versions, full_loads):
    load = VersionLoader(SETTINGS, None)
    first, second = load(versions / "1"), load(versions / "2")
    assert (scale_of(first), scale_of(second)) == (1, 2)
    del first
    third = load(versions / "3")
    assert (scale_of(second), scale_of(third)) == (2, 3)
    del second
    assert [scale_of(load(versions / "5")) for _ in range(2)] == [5, 5]
    assert full_loads == ["1", "2", "5", "5"]


def test_a_path_is_never_taken_for_a_pattern(versions, tmp_path):
    base = shutil.copytree(versions, tmp_path / "layers=[16]")
    load = VersionLoader(SETTINGS, None)
    assert [scale_of(load(base / name)) for name in "125"] == [1, 2, 5]


def test_a_version_with_broken_variables_never_answers_with_the_old_ones(versions, tmp_path):
    load = VersionLoader(SETTINGS, None)
    broken = shutil.copytree(versions / "4", tmp_path / "4")
    for file in broken.glob("variables/*.data*"):
        file.write_bytes(b"")
    assert scale_of(load(versions / "1")) == 1
    with pytest.raises(StatusError):
        load(broken)
    assert scale_of(load(versions / "2")) == 2
    shutil.rmtree(broken / "variables")
    with pytest.raises(StatusError):
        scale_of(load(broken))


@pytest.mark.parametrize(
    ("size", "count", "cut", "problem"),
    [(5, 1, 0, "reshape"), (6, 1001, 0, "more than 1000"), (6, 1, 3, "cut short")],
)
def test_a_bad_warm_up_fails_the_load(versions, tmp_path, size, count, cut, problem):
    folder = shutil.copytree(versions / "1", tmp_path / "1")
    record = prediction_log_pb2.PredictionLog()
    record.predict_log.request.CopyFrom(predict_request({"x": np.ones(size, np.float32)}))
    file = folder / "assets.extra/tf_serving_warmup_requests"
    file.parent.mkdir()
    with tf.io.TFRecordWriter(str(file)) as writer:
        for _ in range(count):
            writer.write(record.SerializeToString())
    file.write_bytes(file.read_bytes()[: -cut or None])
    with pytest.raises((StatusError, InputError), match=problem):
        VersionLoader(SETTINGS, None)(folder)
    cold = RuntimeSettings(nb_warmup_rounds=0)
    assert scale_of(VersionLoader(cold, None)(folder)) == 1
