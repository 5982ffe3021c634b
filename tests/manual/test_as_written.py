"""The commands and programs of the tutorial and the README, taken from the pages and run."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

import diplo_gen
from tests.commands import ROOT
from tests.manual.reader import Reader, copy_sources


@pytest.mark.slow
@pytest.mark.timeout(900)  # Five processes import PyTorch, which is slow on a busy machine.
def test_the_tutorials_network_passes_its_check_and_is_trained_rated_and_watched(tmp_path):
    pytest.importorskip("torch")
    page = (ROOT / "docs/tutorial.md").read_text()
    probe = "print('off', (ratios - 1).abs().max().item())"
    page = page.replace("return errors", f"{probe}; return errors")
    # Timing decides what it learns from, so its score proves nothing, and a small quota will do.
    with Reader(tmp_path, {"serve": "--nb-transitions-per-update 512"}) as reader:
        reader.follow(page)
        assert reader.browse("/games").count("game?id=") == 35

    # Its loss has the probabilities that were played with, until the first step moves them.
    first, *later = map(float, re.findall(r"^off (.*)", reader.outputs["learner.py"], re.M))
    assert first < 1e-4 < max(later)
    assert "models/mine/9 " in reader.outputs["arena"]


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_the_readme_runs_from_top_to_bottom(tmp_path, serving, monkeypatch):
    # The reader's install is on the path, ahead of the clone. An editable one comes after it.
    monkeypatch.setenv("PYTHONPATH", str(Path(diplo_gen.__file__).parents[1]))
    # The embedded server stands in for the official image. All but the first run are made short.
    page = (ROOT / "README.md").read_text().replace("localhost:8500", f"{serving} --num-games 2")
    quota = "--seed 1 --nb-transitions-per-update 256"
    more_flags = {
        "run": "--seed 1",
        "serve": quota,
        "train": f"{quota} --versions 1 --eval-every 0 --http-port 0",
        "arena": "--seed 1 --num-games 7",
    }
    with Reader(tmp_path, more_flags) as reader:
        reader.follow(page)
        assert json.loads(reader.browse("/status"))["transitions"] >= 256

    runs = [len(list(diplo_gen.read_games(folder))) for folder in (tmp_path / "runs").iterdir()]
    assert sorted(runs) == [2, 100]
    assert re.findall(r"version (\d) after", reader.outputs["learner.py"]) == ["2", "3"]
    assert "runs/mine/models/2 " in reader.outputs["arena"]


@pytest.mark.parametrize("name", ["diplo_gen.engine", "diplo_gen.models.kernel"])
def test_a_program_in_the_clone_is_told_that_the_sources_hide_the_installed_package(name, tmp_path):
    copy_sources(tmp_path)
    command = [sys.executable, "-c", f"import {name}"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert f"imported from the sources in {tmp_path}" in done.stderr
