from types import SimpleNamespace

import pytest

from diplo_gen import InputError, as_hparams
from diplo_gen.generator.pools import LocalPool
from diplo_gen.generator.sizing import Sizes, choose_sizes
from diplo_gen.play.episode.setup import Cuts
from diplo_gen.play.players.seating import make_seating


def sizes_for(purpose, nb_games=None, **given):
    hparams = as_hparams({"workers": 2} | given)
    return choose_sizes(
        hparams, make_seating(hparams.players, hparams), LocalPool(), purpose, nb_games
    )


@pytest.mark.parametrize(
    ("purpose", "given", "expected"),
    [
        ("games", {}, Sizes(2, 256, 256, Cuts(), 8)),
        ("games", {"nb_games": 9}, Sizes(2, 256, 5, Cuts(), 8)),
        ("games", {"nb_games": 1, "players": "search"}, Sizes(1, 64, 1, Cuts(), 8)),
        ("stream", {}, Sizes(2, 146, 26, Cuts(32, 0, True, True), 8, (448, 2450))),
        ("stream", {"players": "easy"}, Sizes(2, 8, 8, Cuts(0, 0, True, True), 16)),
        ("stream", {"games_per_worker": 256}, Sizes(2, 256, 64, Cuts(32, 0, True, True), 8)),
        (
            "stream",
            {"update_phases": 0, "batch_size": 3},
            Sizes(2, 26, 26, Cuts(), 3, (2450, 2450)),
        ),
        (
            "stream",
            {"update_interval": 5, "max_disk_gb": 0.021},
            Sizes(2, 10, 10, Cuts(0, 5, True), 8, (2450, 2450)),
        ),
        ("training", {"workers": 4}, Sizes(4, 146, 13, Cuts(16, 0, True, True), 8, (448, 4900))),
        ("gate", {"nb_games": 700}, Sizes(2, 70, 70, Cuts(), 8)),
        ("agent", {"games_per_worker": 3}, Sizes(2, 3, 3, Cuts(), 8)),
    ],
)
def test_sizes_that_are_left_open_suit_the_purpose_and_the_players(purpose, given, expected):
    assert sizes_for(purpose, **given) == expected


@pytest.mark.parametrize("nb_cores", [1, 16, 512])
@pytest.mark.parametrize("purpose", ["stream", "training"])
def test_games_in_play_hold_two_quotas_at_most_and_still_make_batches(purpose, nb_cores):
    hparams, pool = as_hparams({}), SimpleNamespace(nb_cores=nb_cores, most_in_flight=8)
    sizes = choose_sizes(hparams, make_seating(hparams.players, hparams), pool, purpose)
    for nb_phases, most_phases in ((sizes.cuts.phases, sizes.cuts.phases), (100, 175)):
        nb_games = sizes.games_after(SimpleNamespace(begin=0, end=nb_phases), 1000, 32_768)
        assert sizes.workers * nb_games * most_phases * 7 <= 2 * 32_768
    assert sizes.games_per_worker >= 16


def test_games_and_cuts_default_to_what_quota_and_lag_allow():
    for quota in (50, 2500, 32_768, 10**7):
        given = {"nb_transitions_per_update": quota, "max_policy_lag": 1, "workers": 2}
        sized = sizes_for("stream", **given)
        held = 2 * sized.games_per_worker * sized.cuts.phases * 7
        assert min(quota, 2 * 256 * 32 * 7) / 2 < held <= quota


def test_settings_that_cannot_keep_the_lag_are_refused_with_the_reason():
    given = {"max_policy_lag": 1, "workers": 2, "games_per_worker": 256, "update_phases": 50}
    with pytest.raises(InputError, match=r"179200 transitions undelivered.*allows 32768"):
        sizes_for("stream", **given)
