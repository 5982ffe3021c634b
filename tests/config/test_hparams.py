import json
import logging
import sys

import pydantic
import pytest

from diplo_gen import InputError, __version__, as_hparams
from diplo_gen.base.errors import require_extra
from diplo_gen.config.hparams_file import read_hparams_file

CLEAN = {"mode": "self-play", "power": "FRANCE", "max_nb_years": 35, "penalty_per_phase": 0.0001}
TYPED = (
    "Mode: Self-Play\npower: france  # ours\nmax-nb-years: 035\npenalty_per_phase: 1e-4\nseed:\n"
)


def read(tmp_path, data):
    path = tmp_path / "hparams"
    path.write_bytes(data)
    return as_hparams(read_hparams_file(path))


@pytest.mark.parametrize("text", [TYPED, json.dumps(CLEAN, indent="\t")])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_file_as_people_save_it_means_what_it_says(tmp_path, text, encoding, newline):
    hparams = read(tmp_path, text.replace("\n", newline).encode(encoding))
    assert hparams.model_dump() == as_hparams(CLEAN).model_dump()


@pytest.mark.parametrize("written", ["2500", "2_500", '"2500"', "2.5e3", "2500.0"])
def test_a_number_can_be_written_in_several_ways(tmp_path, written):
    text = f"nb_transitions_per_update: {written}"
    assert read(tmp_path, text.encode()).nb_transitions_per_update == 2500


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("gama: 0.9", "did you mean 'gamma'"),
        ("gamma: 0,9", "gamma is '0,9'"),
        ("gamma: 1.5", "gamma"),
        ("gamma: nan", "gamma"),
        ("workers: 1.5", "workers"),
        ('{"workers": true}', "workers"),
        ("power: Frnace", "did you mean 'FRANCE'"),
        ("start_strategy: backwards", "backplay"),
        ("serving: localhost", "HOST:PORT"),
        ("seed: 1\nSeed: 2", "seed is set twice"),
        ("hparams:\n  seed: 1", "not nested"),
        ("start_strategy:\n\t- kind: beginning\n    weight: 2", "line 2 is indented with a tab"),
        ('expert_dataset: "a\\0"', "NUL"),
        ('{\n  // ours\n  "seed": 1\n}', "line 2: .* start with //"),
        ("```yaml\nseed: 1\n```", "line 1: .* start with ```"),
        ("seed = 1", "name: value"),
        ("seed: 1\nplayers: [random", "line 2"),
        ("#" * 2**21, "limit"),
    ],
    ids=lambda text: text[:20],
)
def test_a_mistake_gets_one_line_that_names_it(tmp_path, text, named):
    with pytest.raises(InputError, match=named) as caught:
        read(tmp_path, text.encode())
    assert "\n" not in str(caught.value)


def test_tabs_and_no_break_spaces_are_layout_outside_a_value_and_text_inside(tmp_path):
    text = "expert_dataset:\xa0['a\tb', c\xa0d]\xa0# ours\nstart_strategy:\n\xa0\xa0-\xa0uniform"
    assert read(tmp_path, text.encode()).expert_dataset == ("a\tb", "c\xa0d")
    assert read(tmp_path, b"seed:\t1\nplayers:\n\t- easy").players == ("easy",)


def test_dipnets_files_work_with_one_warning(caplog):
    with caplog.at_level(logging.WARNING):
        hparams = as_hparams({"learning_rate": 1e-4, "epsilon": 0.2, "power": "", "lambda": 0.5})
        hparams = hparams.replace(seed=1)
    assert (hparams.power, hparams.lambda_) == (None, 0.5)
    assert [record.args for record in caplog.records] == [("epsilon, learning_rate",)]


def test_hparams_are_frozen():
    with pytest.raises(pydantic.ValidationError):
        as_hparams(None).gamma = 0.5


@pytest.mark.parametrize(
    ("has_pip", "installer"),
    [
        (True, "'/a b/python' -m pip install"),
        (False, "uv pip install --python '/a b/python'"),
    ],
)
def test_a_missing_extra_gives_the_command_for_this_environment(has_pip, installer, monkeypatch):
    monkeypatch.setattr(sys, "executable", "/a b/python")
    monkeypatch.setitem(sys.modules, "pip", pytest if has_pip else None)
    with pytest.raises(InputError) as raised:
        require_extra("serving", "no_such_module", "this")
    assert str(raised.value).endswith(f": run {installer} 'diplo-gen[serving]=={__version__}'")


def test_a_tab_inside_quotes_stays_in_a_file_that_is_indented_with_tabs(tmp_path):
    assert read(tmp_path, b"expert_dataset:\n\t- 'a\tb'").expert_dataset == ("a\tb",)


def test_an_entry_can_merge_another(tmp_path):
    text = b"""start_strategy:
      - &short {kind: random_opening, name: short, phases: 2, weight: 3}
      - {<<: *short, name: long, phases: 8}"""
    entry = read(tmp_path, text).start_entries[1]
    assert (entry.name, entry.phases, entry.weight) == ("long", {0: 8}, {0: 3})
