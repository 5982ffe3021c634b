import queue

import pytest

from diplo_gen import SavedGame, get_advantage_fn
from diplo_gen.play.episode.recorder import CutSchedule
from diplo_gen.play.episode.setup import Cuts
from tests.games import POWERS, check_delivery, count_transitions, play, without_ids


def play_in_parts(players="dumbbot", hparams=None, **options):
    updates = queue.Queue()
    saved = play(
        players, hparams={"max_nb_years": 17} | (hparams or {}), update_queue=updates, **options
    )
    assert not any(is_full_game for is_full_game, _, _ in updates.queue)
    return saved, [(count, SavedGame.FromString(data)) for _, count, data in updates.queue]


@pytest.mark.parametrize("update_phases", [1, 2, 7, 1000])
def test_every_phase_goes_out_once_with_the_history_that_features_need(update_phases):
    saved, updates = play_in_parts(hparams={"update_phases": update_phases})
    partials = [partial for _, partial in updates]
    assert check_delivery([*partials, saved]) == [saved]
    assert [p.done_reason for p in partials] == [""] * (len(partials) - 1) + ["phase_limit"]
    assert without_ids(saved) == without_ids(play("dumbbot", hparams={"max_nb_years": 17}))
    for index, (count, partial) in enumerate(updates):
        first, size = partial.first_phase_ix, len(partial.phases) - 1
        assert (count, partial.partial_ix) == (count_transitions(partial), index)
        assert 0 < size - partial.start_phase_ix <= update_phases
        assert partial.start_phase_ix <= 3
        assert partial.phases[0].name.endswith("M")
        assert partial.phases[-1].state == saved.phases[first + size].state
        for power in POWERS:
            assert partial.rewards[power].value == saved.rewards[power].value[first : first + size]


def test_a_partial_bootstraps_from_the_value_of_the_position_that_it_stops_at(fake):
    saved, updates = play_in_parts("model", {"update_phases": 5, "serving": fake.address})
    assert sum(size for _, size in fake.batches) == len(saved.phases) - 1
    for _, partial in updates:
        reached = saved.phases[partial.first_phase_ix + len(partial.phases) - 1]
        assert partial.phases[-1].state_value == reached.state_value
        for power in POWERS:
            *values, last = (phase.state_value[power] for phase in partial.phases)
            assert (last > 0) == (not partial.done_reason)
            expected = get_advantage_fn("gae").get_returns(
                partial.rewards[power].value, values, last
            )
            assert list(partial.returns[power].value) == pytest.approx(expected, abs=1e-4)


def test_update_interval_cuts_every_five_years_once_the_time_has_passed():
    _, updates = play_in_parts(update_interval=1e-9)
    assert [p.phases[-1].name for _, p in updates] == ["S1906M", "S1911M", "S1916M", "S1918M"]
    assert len(play_in_parts(update_interval=3600)[1]) == 1
    assert play_in_parts()[1] == []


def test_the_timer_restarts_at_each_cut():
    now = 0
    cuts = CutSchedule(Cuts(seconds=30), 0, 0, 1901, clock=lambda: now)
    now = 31
    assert cuts.is_due(15, 1906)
    cuts.note_cut(15, 1906)
    assert not cuts.is_due(30, 1911)
    now = 62
    assert cuts.is_due(30, 1911)


def test_games_make_their_first_cuts_at_different_phases():
    runs = [play_in_parts(hparams={"update_phases": 4}, game_number=n)[1] for n in range(4)]
    assert sorted(len(updates[0][1].phases) - 1 for updates in runs) == [1, 2, 3, 4]
