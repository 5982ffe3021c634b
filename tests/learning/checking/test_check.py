import pytest

from diplo_gen.learning.checking import check
from diplo_gen.learning.checking.boards import BUILDS, POWERS_OUT, RETREATS, WAIVES
from diplo_gen.learning.checking.check import AMONG_OTHERS, DRAWS, PROPERTIES, SIGNATURE, TWICE
from diplo_gen.learning.checking.probe import FINITE, SHAPES
from tests.commands import ROOT
from tests.in_process import in_process
from tests.learning.checking import models
from tests.learning.checking.models import Sampler, Scorer
from tests.light_serving import light_serving
from tests.onnx_models import write_player


@pytest.fixture(autouse=True)
def brief_timing(monkeypatch):
    monkeypatch.setattr(check, "_SECONDS_TO_TIME", 0.001)


def findings_of(model, **hparams):
    with light_serving(model):
        (findings,) = check.check_player("model", {"serving": model.address, **hparams})
    return findings


@pytest.mark.parametrize("kind", [Scorer, Sampler])
@pytest.mark.parametrize("habit", ["rounding", "16 bits", "forbids waives", "shuffled draws"])
def test_a_sound_model_has_every_property(kind, habit):
    findings = findings_of(kind(habit))
    assert findings.faults == dict.fromkeys(PROPERTIES)
    assert findings.boards_per_second > 0


@pytest.mark.parametrize(
    ("kind", "habit", "failed", "output"),
    [
        (Scorer, "doubles", [SIGNATURE], "'values' is not of type float32"),
        (Scorer, "six values", [SHAPES], "'values' has 6 values"),
        (Scorer, "one gamma", [SHAPES], "'gamma' has the shape []"),
        (Scorer, "no retreats", [FINITE, RETREATS], "logits[0, 0] is nan"),
        (Scorer, "no waives", [FINITE, BUILDS, WAIVES, POWERS_OUT], "is nan"),
        (Scorer, "divides by its centres", [FINITE, POWERS_OUT], "values[0, 0] is nan"),
        (Scorer, "dropout", [TWICE], "logits["),
        (Scorer, "batch norm", [AMONG_OTHERS], "logits["),
        (Scorer, "zero is padding", [AMONG_OTHERS], "padding that is not 0"),
        (Sampler, "own draws", [TWICE], "its choice is"),
        (Sampler, "batch norm", [AMONG_OTHERS], "log_probs is"),
        (Sampler, "builds twice", [BUILDS, WAIVES, POWERS_OUT], "has an order already"),
        (Sampler, "always the best", [DRAWS], "came in 128 of 128 draws"),
        (Sampler, "reports temperature 1", [DRAWS], "temperature 2"),
        (Sampler, "reports too little", [DRAWS], "log_probs"),
        (Sampler, "no temperature", [DRAWS], "not half those at temperature 1"),
    ],
)
def test_a_fault_fails_its_own_property_and_shows_the_output(kind, habit, failed, output):
    findings = findings_of(kind(habit))
    assert findings.failed == failed
    assert output in findings.faults[failed[0]]


@pytest.mark.parametrize(
    ("adapter", "failed"), [("UNIFORM", []), ("BOASTING", [DRAWS]), ("ILLEGAL", [RETREATS])]
)
def test_an_adapters_orders_are_tried_too(adapter, failed):
    assert findings_of(Scorer(), adapter=f"{models.__name__}:{adapter}").failed == failed


@pytest.mark.slow
def test_the_bundled_models_pass_and_a_graph_of_the_last_release_does_not():
    for player in ("model", "model-1"):
        status, output, _ = in_process("check", player)
        assert (status, output.count("  ok  ")) == (0, len(PROPERTIES))
        assert "boards a second" in output
    old = ROOT / "tests/fixtures/format-1-5e0ede2/trained/models"
    status, output, errors = in_process("check", f"model:{old}")
    assert (status, errors.endswith(f"fails: {AMONG_OTHERS}\n")) == (2, True)
    assert "without Austria" in output


def test_the_newest_version_of_a_folder_is_the_one_that_is_tried(tmp_path):
    write_player(tmp_path / "1")
    assert in_process("check", f"model:{tmp_path}")[0] == 0
    write_player(tmp_path / "2", scale=float("inf"))
    status, output, _ = in_process("check", f"model:{tmp_path}")
    assert (status, f"FAILED     {FINITE}" in output) == (2, True)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["dumbbot"], "is not one"),
        (["model:absent"], "absent"),
        (["model", "--mode=league"], "--mode"),
    ],
)
def test_a_mistake_is_one_line(words, cause):
    status, _, errors = in_process("check", *words)
    assert (status, cause in errors, len(errors.splitlines())) == (2, True, 1)
