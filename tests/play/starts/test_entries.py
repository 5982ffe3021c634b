"""The kinds of start, their filters and their mixtures."""

import json
import os
import re
from collections import Counter

import pytest

from diplo_gen import InputError, State, as_hparams, read_games
from diplo_gen.config.hparams_file import read_hparams_file
from diplo_gen.play.starts.mixture import Starts
from tests.commands import ROOT, diplo_gen
from tests.play.starts.own_classes import Autumn

OWN = "tests.play.starts.own_classes"
DUEL = """
- Name: f1905m
  units: {france: [a par, F bre], Germany: [A mun]}
  centres: {FRANCE: [PAR, BRE], GERMANY: [MUN]}
- name: W1903A
  units: {ITALY: [], TURKEY: [A CON]}
  centers: {ITALY: [ROM], TURKEY: [CON]}
"""


def draw(strategy, count=200, version=0, **hparams):
    starts = Starts(as_hparams({"start_strategy": strategy} | hparams))
    return [starts.request(1, number, version) for number in range(count)]


def state_of(request):
    return State.FromString(request.state)


def shares(requests):
    counts = Counter(request.start_strategy for request in requests)
    return {name: count / len(requests) for name, count in counts.items()}


@pytest.mark.parametrize(
    "strategy",
    [
        "beginning=3, Random-Opening",
        {"beginning": 3, "random_opening": 1},
        [{"Kind": "Beginning", "weight": "3"}, "random_opening"],
        "[{kind: beginning, weight: 3}, {kind: random opening}]",
    ],
)
def test_weights_mean_the_same_however_they_are_written(strategy):
    assert as_hparams({"start_strategy": strategy}).start_strategy == "beginning=3,random_opening=1"
    assert shares(draw(strategy, 1000))["beginning"] == pytest.approx(0.75, abs=0.04)


@pytest.mark.parametrize(("version", "share"), [(0, 0.75), (100, 0.6), (200, 0), (2**62, 0)])
def test_a_weight_follows_the_version(version, share):
    strategy = [{"kind": "beginning", "name": "early", "weight": {0: 3, 200: 0}}, "beginning"]
    assert shares(draw(strategy, 1000, version)).get("early", 0) == pytest.approx(share, abs=0.04)


def test_an_entry_gives_the_same_starts_in_any_mixture(experts):
    alone = draw("uniform", expert_dataset=experts)
    mixed = draw("uniform=1,beginning=1", expert_dataset=experts)
    assert 50 < len(set(alone) & set(mixed)) == shares(mixed)["uniform"] * 200


@pytest.mark.parametrize("kind", ["uniform", "backplay"])
def test_filters_choose_the_year_the_phase_and_the_first_seat(experts, kind):
    filters = {"years": [1903, 1905], "phase_types": "movement", "centers": "5-7"}
    requests = draw([{"kind": kind, "games": experts, **filters}])
    for request in requests:
        state = state_of(request)
        assert re.fullmatch(r"[SF]190[345]M", state.name)
        assert 5 <= len(state.centers[request.powers[0]].value) <= 7
    assert len({state_of(request).name for request in requests}) > 2


def test_backplays_centres_and_window_are_settings(experts):
    entry = {"kind": "backplay", "games": experts, "final_centers": 1, "window": {0: 1, 10: 30}}
    early, late = (draw([entry], version=version) for version in (0, 10))
    assert len({request.powers[0] for request in early}) > 1
    assert len({request.start_source for request in early}) <= 6
    assert len({request.start_source for request in late}) > 60


def test_a_random_opening_is_played_by_its_bot_and_stops_before_the_limit():
    varied = draw([{"kind": "random_opening", "phases": 2}])
    assert len({request.state for request in varied}) == 200
    assert {state_of(request).name for request in varied} <= {
        "F1901M",
        "F1901R",
        "W1901A",
        "S1902M",
    }
    held = draw([{"kind": "random_opening", "phases": 4, "player": "hold"}], max_nb_years=2)
    assert {state_of(request).name for request in held} == {"F1902M"}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_written_positions_are_read_as_typed_and_seat_a_living_power(tmp_path, encoding):
    (tmp_path / "duel.yaml").write_text(DUEL, encoding)
    requests = draw([{"kind": "positions", "files": tmp_path / "duel.yaml"}])
    assert {(state_of(request).name, request.powers[0]) for request in requests} == {
        ("F1905M", "FRANCE"),
        ("F1905M", "GERMANY"),
        ("W1903A", "ITALY"),
        ("W1903A", "TURKEY"),
    }


def test_a_position_may_be_a_phase_of_saved_games(experts):
    requests = draw([{"kind": "positions", "files": [experts], "phase": "f1902m"}])
    sources = {f"{game.id}@F1902M" for game in read_games(experts)}
    assert {request.start_source for request in requests} == sources
    assert all(b"S1902M" in request.previous_movement for request in requests)


def test_a_class_gets_its_arguments_typed_as_written(tmp_path):
    arguments = "year: 1904, Text: '7', word: no, odds: [1e-3, true, null], deep: {a: 007}"
    (tmp_path / "h").write_text(
        f"start_strategy:\n- {{kind: '{OWN}:Autumn', name: 007, {arguments}}}"
    )
    stored = json.dumps(as_hparams(read_hparams_file(tmp_path / "h")).model_dump())
    request = Starts(as_hparams(json.loads(stored))).request(1, 0, version=2)
    assert (state_of(request).name, request.start_strategy) == ("F1906M", "007")
    typed = {"Text": "7", "word": "no", "odds": [0.001, True, None], "deep": {"a": 7}}
    assert repr(Autumn.others) == repr(typed)


@pytest.mark.parametrize(
    ("entries", "named"),
    [
        ([{"kind": "unifrom"}], "entry 1 .*did you mean 'uniform'"),
        (["beginning", {"kind": "uniform", "year": 1903}], "entry 2 .*uniform.*key 'year'"),
        ([{"name": "x"}], "entry 1 has no kind"),
        ([{"kind": "beginning", "weight": -1}], "beginning.*weight is -1"),
        ("beginning=nan", "beginning.*weight"),
        ("beginning=0,random_opening=0", "weight is 0"),
        ([{"kind": "beginning", "weight": {0: 1, 9: 0}}], "weight is 0 at version 9"),
        (["beginning", "beginning"], "two entries are called 'beginning'"),
        ([{"kind": "uniform", "name": "mine", "centers": 30}], "mine.*centers"),
        ([{"kind": "uniform", "years": [1950, 1960]}], "uniform.*years"),
        ([{"kind": "uniform", "years": [1905, 1903]}], "years.*lower end"),
        ([{"kind": "backplay", "phase_types": "X"}], "phase_types"),
        ([{"kind": "backplay", "final_centers": 30}], "backplay.*final_centers"),
        ([{"kind": "random_opening", "player": "model"}], "random_opening: player"),
        ([{"kind": "random_opening", "phases": 500}], "random_opening: phases"),
        ([{"kind": "positions"}], "files is missing"),
        ([{"kind": "positions", "files": "nowhere.yaml"}], "positions: files: cannot read"),
        ([{"kind": f"{OWN}:GivesText", "name": "mine"}], "mine.*return a Game, not str"),
        ([{"kind": f"{OWN}:Autumn", "year": 1990}], "Autumn.*year limit"),
        ([{"kind": f"{OWN}:Autumn", "year": "x"}], "Autumn.*raised TypeError"),
        ([{"kind": "no.such:Class"}], "cannot load"),
        ([], "1 to 100 entries"),
    ],
    ids=lambda given: str(given)[-30:],
)
def test_a_mistake_gets_one_line_that_names_the_entry_and_the_key(experts, entries, named):
    with pytest.raises(InputError, match=named) as caught:
        draw(entries, 0, expert_dataset=experts)
    assert "\n" not in str(caught.value)


@pytest.mark.parametrize(
    ("old", "new", "named"),
    [
        ("A mun", "A par", "position 1: two units in PAR"),
        ("F bre", "F mun", "position 1.*inland"),
        ("W1903A", "W1999A", "position 2.*year limit"),
        ("W1903A", "S1903R", "position 2: nobody has an order"),
        ("centres", "centre", "did you mean 'centers'"),
        (DUEL, "", "has no state"),
        (DUEL, '{"phases": []}', "give the entry a `phase`"),
    ],
    ids=lambda given: given[:12],
)
def test_an_impossible_position_is_named(tmp_path, old, new, named):
    (tmp_path / "duel.yaml").write_text(DUEL.replace(old, new))
    with pytest.raises(InputError, match=f"positions: files: .*duel.yaml.*{named}"):
        draw([{"kind": "positions", "files": tmp_path / "duel.yaml"}])


def test_the_starts_command_shows_shares_and_examples_and_warns_of_unused_games(experts):
    flags = "--start-strategy", "beginning=1,random_opening=3", "--expert-dataset", experts
    result = diplo_gen("starts", "--count", 400, "--seed", 1, *flags)
    expected = shares(draw("beginning=1,random_opening=3", 400))
    assert all(f"{name}: {share:.1%}" in result.stdout for name, share in expected.items())
    assert result.stdout.count("\n  game ") == 6
    assert result.stderr.count("expert_dataset has no effect") == 1


def test_a_name_that_the_locale_cannot_print_is_escaped(tmp_path):
    path = tmp_path / "hparams.yaml"
    path.write_text("start_strategy: [{kind: beginning, name: début}]", encoding="utf-8")
    result = diplo_gen("starts", "--hparams", path, env=os.environ | {"PYTHONIOENCODING": "ascii"})
    assert "d\\xe9but: 100.0%" in result.stdout


@pytest.mark.parametrize("character", ",=\t\u200d")
def test_a_character_that_a_name_cannot_have_is_shown(character):
    with pytest.raises(InputError, match=re.escape(f"cannot contain {character!r}")):
        draw([{"kind": "beginning", "name": f"a{character}b"}])


@pytest.mark.slow
@pytest.mark.parametrize("number", range(3))
def test_the_manuals_recipes_play_from_each_of_their_entries(experts, tmp_path, number):
    *recipes, duel = re.findall(r"```yaml\n(.*?)```", (ROOT / "docs/starts.md").read_text(), re.S)
    (tmp_path / "recipe.yaml").write_text(recipes[number].replace("runs/human", str(experts)))
    (tmp_path / "duel.yaml").write_text(duel)
    flags = "--hparams=recipe.yaml", "--players=random", "--record=compact", "--seed=1"
    result = diplo_gen("run", "--out=run", "--num-games=60", *flags, cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    entries = as_hparams(read_hparams_file(tmp_path / "recipe.yaml")).start_entries
    played = {game.start_strategy for game in read_games(tmp_path / "run")}
    assert played == {entry.name for entry in entries if entry.weight[0]}
