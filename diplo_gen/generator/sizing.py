"""How many workers, games and items are under way, and how often games are cut."""

import math
from typing import Literal, NamedTuple

from diplo_gen.base.errors import InputError
from diplo_gen.config.hparams import HParams
from diplo_gen.generator.pools import Pool
from diplo_gen.generator.throttle import Lead
from diplo_gen.play.episode.setup import Cuts
from diplo_gen.play.players.players import is_search
from diplo_gen.play.players.seating import Seating

# What the games are for. `stream` and `training` feed a learner, and `gate` may stop early.
Purpose = Literal["games", "stream", "training", "gate", "agent"]

_USUAL_UPDATE_PHASES = 32
_TRAINING_UPDATE_PHASES = 16
_FEWEST_USUAL_PHASES = 4  # Shorter cuts are mostly history, so fewer games are the better trade.
_PHASES_A_YEAR = 5
# With no lag at all, whatever is undelivered when a version comes is played again.
_SHARE_WITHOUT_LAG = 0.25
# The partial games of a game in play stay on disk: about twice their size, for a year.
_BYTES_A_GAME_YEAR = {"full": 30_000, "compact": 6_000}


class Sizes(NamedTuple):
    workers: int
    games_per_worker: int
    first_games: int  # that a worker starts with; it gains one with each item that it delivers
    cuts: Cuts
    window: int  # the items that a worker may have sent unanswered, and so its overshoot


def choose_sizes(
    hparams: HParams, seating: Seating, pool: Pool, purpose: Purpose, nb_games: int | None = None
) -> Sizes:
    """Fills in what the hparams leave open. Raises InputError if max_policy_lag cannot be kept."""
    workers = min(hparams.workers or pool.nb_cores, nb_games or 2**62)
    games, cuts = _usual_games(hparams, seating, purpose, workers), Cuts.from_hparams(hparams)
    if purpose in ("stream", "training"):
        game_bytes = _BYTES_A_GAME_YEAR[hparams.record] * hparams.max_nb_years
        games = min(games, max(1, int(hparams.max_disk_gb * 1e9) // (game_bytes * workers)))
        if hparams.max_policy_lag is not None:
            workers, games, phases = _fit_to_lag(hparams, seating.nb_learners, workers, games)
            cuts = Cuts(phases, cuts.seconds, at_the_end=bool(phases or cuts.seconds))
        elif hparams.update_phases is None and not cuts.seconds:
            phases = _TRAINING_UPDATE_PHASES if purpose == "training" else _USUAL_UPDATE_PHASES
            cuts = Cuts(0 if seating.has_only_bots else phases, at_the_end=True, need_values=True)
    first_games = games = hparams.games_per_worker or games
    if nb_games:
        first_games = min(games, math.ceil(nb_games / workers))
    elif cuts.at_the_end:
        # Games join as others get on, so that a learner does not see them all in one year.
        first_games = min(games, hparams.batch_size)
    # Where a game is one partial, every other item is a complete game, which adds no transitions.
    window = pool.window * (2 if cuts.at_the_end and not (cuts.phases or cuts.seconds) else 1)
    return Sizes(workers, games, first_games, cuts, min(window, hparams.batch_size))


def _usual_games(hparams: HParams, seating: Seating, purpose: Purpose, workers: int) -> int:
    if purpose == "agent":
        return 1
    if purpose == "gate":  # Results then come in as the match goes.
        return 70
    if purpose == "training" and hparams.max_policy_lag is None:
        return max(32, 512 // workers)  # Their undelivered decisions come to about one quota.
    if any(map(is_search, seating.players)):
        return 64  # Each has many boards to ask about, and a tree to hold.
    return 8 if seating.has_only_bots else 256


def _fit_to_lag(hparams: HParams, seats: int, workers: int, games: int) -> tuple[int, int, int]:
    """Returns the workers, the games of each, and the phases between cuts.

    Games hold decisions that are not delivered yet. All of those, workers x games x phases x
    seats, must go out within `max_policy_lag` quotas.
    """
    room, phases = _most_undelivered(hparams) // seats, hparams.update_phases
    games = hparams.games_per_worker or games
    if phases is None:
        phases = min(_USUAL_UPDATE_PHASES, max(_FEWEST_USUAL_PHASES, room // (workers * games)))
        phases = max(1, min(phases, room // (workers * (hparams.games_per_worker or 1))))
    held = phases or _PHASES_A_YEAR * hparams.max_nb_years
    games = hparams.games_per_worker or max(1, min(games, room // (workers * held)))
    workers = hparams.workers or max(1, min(workers, room // (games * held)))
    _check_room(hparams, workers, games, phases, seats)
    return workers, games, phases


def check_lag(hparams: HParams, sizes: Sizes, seats: int) -> None:
    """Raises InputError if a run of these sizes could not keep `max_policy_lag`."""
    if hparams.max_policy_lag is not None:
        _check_room(hparams, sizes.workers, sizes.games_per_worker, sizes.cuts.phases, seats)


def _most_undelivered(hparams: HParams) -> int:
    lag = Lead.within(hparams.quotas_ahead, hparams.max_policy_lag).max_lag
    return int(hparams.nb_transitions_per_update * (lag or _SHARE_WITHOUT_LAG))


def _check_room(hparams: HParams, workers: int, games: int, phases: int, seats: int) -> None:
    held, allowed = phases or _PHASES_A_YEAR * hparams.max_nb_years, _most_undelivered(hparams)
    if workers * games * held > allowed // seats:
        raise InputError(
            f"max_policy_lag {hparams.max_policy_lag} cannot be kept: {workers} workers x {games} "
            f"games_per_worker x {held} phases between cuts x {seats} seats leave "
            f"{workers * games * held * seats} transitions undelivered, and "
            f"nb_transitions_per_update {hparams.nb_transitions_per_update} allows {allowed}; "
            "lower games_per_worker or update_phases, or raise the quota or the lag"
        )
