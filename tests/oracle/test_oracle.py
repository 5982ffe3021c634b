import ast
import dataclasses
import re
from pathlib import Path

import numpy as np
import pytest
from hypothesis import Phase, given, settings

from diplo_gen import read_games
from diplo_gen.data.batches import forms, make_batch, vtrace
from diplo_gen.play.episode import model_spans, recorder
from diplo_gen.play.players import seating
from tests.commands import ROOT
from tests.oracle import calculation
from tests.oracle.comparison import cases, compare, same


def test_the_oracle_imports_nothing_of_the_product():
    nodes = ast.walk(ast.parse(Path(calculation.__file__).read_text()))
    imports = [ast.unparse(it) for it in nodes if isinstance(it, ast.Import | ast.ImportFrom)]
    assert imports == ["import math"]


@given(case=cases())
def test_masks_counts_rewards_returns_and_vtrace_are_the_oracles(model, case):
    compare(case, model)


@pytest.mark.parametrize("release", ["format-1", "format-1-5e0ede2"])
@pytest.mark.parametrize("name", ["run", "served"])
def test_the_changelogs_program_mends_the_returns_that_a_release_stored(release, name):
    folder, names = ROOT / "tests/fixtures" / release / name, {}
    (program,) = re.findall(r"```python\n(.*?)```", (ROOT / "CHANGELOG.md").read_text(), re.S)
    exec(program.replace("runs/old", str(folder)), names)
    for game in names["games"]:
        for power in game.rewards:
            paid = calculation.rewards(game, power, game.reward_fn)
            right = [calculation.discounted(paid[start:], 0.99) for start in range(len(paid))]
            same(game.returns[power].value, right, "computed again")
    assert names["games"] != list(read_games(folder))


def after(patch, owner, name, change):
    """Has `change` alter what a function of the product returns. It gets the arguments too."""
    sound = getattr(owner, name)
    patch.setattr(owner, name, lambda *given: change(sound(*given), *given))


def opponents_count_as_the_learner(patch):
    after(patch, seating, "learner_seats", lambda _, players, hparams: tuple(range(len(players))))


def fill_missing_values(patch, filler):
    def change(values, self, first):
        centres = self._trajectory.tallies(first)[:, 0]
        return np.where(np.isnan(values), filler(centres), values)

    sound = recorder.Recorder._encode_targets

    def encode(self, first):
        drop = type(self.models).drop_foreign
        self.models.drop_foreign = lambda *given: change(drop(self.models, *given), self, first)
        return sound(self, first)

    patch.setattr(recorder.Recorder, "_encode_targets", encode)


def returns_bootstrap_from_centres(patch):
    fill_missing_values(patch, lambda centres: centres)


def returns_bootstrap_from_powers_that_are_out(patch):
    fill_missing_values(patch, lambda centres: np.where(centres == 0, 2, np.nan))


def returns_bootstrap_from_another_gamma(patch):
    def change(difference, model, meaning):
        return None if model.gamma == 0.75 else difference

    after(patch, model_spans, "find_difference", change)


def returns_bootstrap_from_another_reward(patch):
    def change(difference, model, meaning):
        return None if model.reward_id == 5 else difference

    after(patch, model_spans, "find_difference", change)


def cuts_are_not_marked(patch):
    patch.setattr(recorder.Recorder, "_cut_short", lambda *_: [])


def imported_games_have_no_temperature(patch):
    def change(steps, batch, of_search):
        return steps | {"temperature": steps["temperature"] * batch["has_policy"].any()}

    after(patch, forms, "as_steps", change)


def vtrace_has_a_gamma_of_its_own(patch):
    def change(batch, *_):
        return dataclasses.replace(batch, gamma=np.full_like(batch.gamma, 0.99))

    after(patch, make_batch, "decode_games", change)


def vtrace_needs_rows_in_order(patch):
    def change(following, *_):
        return np.where(following == np.arange(len(following)) + 1, following, -1)

    after(patch, vtrace, "next_rows", change)


def games_with_one_id_are_one_game(patch):
    def change(batch, *_):
        return dataclasses.replace(batch, game_keys=np.zeros_like(batch.game_keys))

    after(patch, make_batch, "decode_games", change)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fault", "wrong"),
    [
        (opponents_count_as_the_learner, "transitions"),
        (returns_bootstrap_from_centres, "returns"),
        (returns_bootstrap_from_powers_that_are_out, "returns"),
        (returns_bootstrap_from_another_gamma, "returns|has_value|has_next_value"),
        (returns_bootstrap_from_another_reward, "returns|has_value|has_next_value"),
        (cuts_are_not_marked, "is_cut_short"),
        (imported_games_have_no_temperature, "temperature"),
        (vtrace_has_a_gamma_of_its_own, "v-trace"),
        (vtrace_needs_rows_in_order, "v-trace"),
        (games_with_one_id_are_one_game, "v-trace"),
    ],
)
def test_the_oracle_catches_a_fault_that_is_put_back(model, monkeypatch, fault, wrong):
    @settings(phases=[Phase.generate], report_multiple_bugs=False, max_examples=300)
    @given(case=cases())
    def compare_all(case):
        compare(case, model)

    fault(monkeypatch)
    with pytest.raises(AssertionError, match=f"^({wrong})"):
        compare_all()
