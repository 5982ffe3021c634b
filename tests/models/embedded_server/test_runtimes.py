"""What every runtime must do alike, with one model in each: y is 2 x."""

import gc
import math
import weakref

import numpy as np
import onnx
import pytest
import tensorflow as tf

from diplo_gen import publish_version
from diplo_gen.models.embedded_server.loading import VersionLoader
from diplo_gen.models.embedded_server.onnx_model import OnnxRuntime
from diplo_gen.models.embedded_server.runtime import RuntimeSettings
from tests.models.embedded_server.servers import embedded_server, refusal, side_by_side
from tests.models.embedded_server.test_saved_models import signature
from tests.onnx_models import write_scaler

pytestmark = pytest.mark.slow


def write_saved_model(base):
    with publish_version(base, 2) as folder:
        tf.saved_model.save(
            tf.Module(), folder, signature(lambda x: 2 * x, (None, None), tf.float32)
        )


def write_program(base):
    torch = pytest.importorskip("torch")

    class Doubler(torch.nn.Module):
        def forward(self, x):
            return {"y": 2 * x}

    shape = dict.fromkeys((0, 1), torch.export.Dim.DYNAMIC)
    program = torch.export.export(Doubler(), (torch.ones(2, 3),), dynamic_shapes=[shape])
    with publish_version(base, 2) as folder:
        torch.export.save(program, folder / "model.pt2")


WRITERS = {
    "SavedModel": write_saved_model,
    "ONNX": lambda base: write_scaler(base, 2),
    "PyTorch": write_program,
}


@pytest.fixture(scope="module", params=WRITERS)
def stubs(request, tmp_path_factory):
    base = tmp_path_factory.mktemp("runtime")
    WRITERS[request.param](base)
    with embedded_server("--model_base_path", base, "--enable_batching") as stubs:
        yield stubs


def test_the_metadata_has_the_types_and_shapes(stubs):
    own = stubs.metadata()["serving_default"]
    for info in (own.inputs["x"], own.outputs["y"]):
        assert (info.dtype, [dim.size for dim in info.tensor_shape.dim]) == (1, [-1, -1])


def test_requests_of_any_size_get_their_own_answers(stubs):
    given = [np.full((rows, 4), rows, np.float32) for rows in (1, 2, 5)]
    for x, outputs in zip(
        given, side_by_side(lambda x: stubs.predict({"x": x}), given), strict=True
    ):
        np.testing.assert_array_equal(outputs["y"], 2 * x)
    assert stubs.scale() == 2


def test_a_bad_request_is_refused_and_the_next_is_answered(stubs):
    for inputs in ({"x": np.ones((1, 1), np.int32)}, {"z": np.ones((1, 1), np.float32)}):
        assert refusal(stubs.predict, inputs) == "INVALID_ARGUMENT"
    assert stubs.scale() == 2


def test_a_programs_weights_and_source_are_freed_by_the_next_load_at_the_latest(tmp_path):
    write_program(tmp_path)
    load = VersionLoader(RuntimeSettings(), None)
    gc.disable()  # A server may make too few objects for Python to collect by itself.
    try:
        (program,) = load(tmp_path / "2")._by_name.values()
        module = weakref.ref(program._module)
        del program
        sources = pytest.importorskip("torch.fx.graph_module")._loader.eval_cache
        nb_sources = len(sources)
        load(tmp_path / "2")
        assert module() is None
        assert len(sources) == nb_sources
    finally:
        gc.enable()


@pytest.mark.parametrize("linked", [["model.onnx", "weights"], ["model.onnx"]])
def test_onnx_weights_are_found_beside_a_link_or_beside_its_target(tmp_path, linked):
    store, folder = write_scaler(tmp_path / "store", 2), tmp_path / "1"
    file = store / "model.onnx"
    onnx.save(
        onnx.load(file), file, save_as_external_data=True, location="weights", size_threshold=0
    )
    folder.mkdir()
    for name in linked:
        # A download cache keeps its files under other names.
        blob = (store / name).rename(store / f"blob-{name}")
        (folder / name).symlink_to(blob)
    runtime = OnnxRuntime(folder / "model.onnx", RuntimeSettings())
    assert runtime.run("", {"x": np.ones((1, 1), np.float32)}, ["y"], math.inf)["y"].item() == 2
