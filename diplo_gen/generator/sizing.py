"""How many workers, games and items are under way, and how often games are cut."""

import math
from typing import Literal, NamedTuple

from diplo_gen.base.errors import InputError
from diplo_gen.base.wording import counted
from diplo_gen.config.hparams import HParams
from diplo_gen.data.store.item import Item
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
# By default, the games in play can hold so many quotas of undelivered decisions. On average they
# hold less than half of that, which is the mean lag in versions.
_UNDELIVERED_QUOTAS = 2
_FEWEST_USUAL_GAMES = 16  # of a worker, which then still asks its model in batches
_MOST_GAMES_IN_A_ROTA = 1024
# The partial games of a game in play stay on disk: about twice their size, for a year.
_BYTES_A_GAME_YEAR = {"full": 30_000, "compact": 6_000}


class Undelivered(NamedTuple):
    """The most transitions that one game on each worker holds back from the learner."""

    if_cut: int
    if_whole: int  # The cuts are left out where the learner has no values to bootstrap from.


class Sizes(NamedTuple):
    workers: int
    games_per_worker: int
    first_games: int  # that a worker starts with; it gains one with each item that it delivers
    cuts: Cuts
    most_in_flight: int  # the items that a worker may have sent unanswered, and so its overshoot
    undelivered: Undelivered | None = None  # if the games in play follow from the quota
    games_in_rota: int = 0  # of a repeatable stream, on all the workers together

    def games_after(self, item: Item, nb_games: int, quota: int) -> int:
        """How many games a worker may have after this item, if it might have `nb_games` before."""
        if self.undelivered is None:
            return min(self.games_per_worker, nb_games + 1)
        if item.end == item.begin:
            return nb_games
        is_cut = item.end - item.begin <= self.cuts.phases
        each = self.undelivered.if_cut if is_cut else self.undelivered.if_whole
        return min(self.games_per_worker, nb_games + 1, _games_within(quota, each))


def choose_sizes(
    hparams: HParams, seating: Seating, pool: Pool, purpose: Purpose, nb_games: int | None = None
) -> Sizes:
    """Fills in what the hparams leave open. Raises InputError if max_policy_lag cannot be kept."""
    workers = min(hparams.workers or pool.nb_cores, nb_games or 2**62)
    if hparams.repeatable and purpose in ("stream", "training"):
        return _repeatable_sizes(hparams, seating, pool, purpose)
    games = _usual_games(seating, purpose)
    cuts = Cuts.from_hparams(hparams)
    undelivered = None
    quota = hparams.nb_transitions_per_update
    if purpose in ("stream", "training"):
        game_bytes = _BYTES_A_GAME_YEAR[hparams.record] * hparams.max_nb_years
        games = min(games, max(1, int(hparams.max_disk_gb * 1e9) // (game_bytes * workers)))
        if hparams.max_policy_lag is not None:
            workers, games, phases = _fit_to_lag(hparams, seating.nb_learners, workers, games)
            cuts = Cuts(phases, cuts.seconds, at_the_end=bool(phases or cuts.seconds))
        else:
            cuts = _cuts_for_a_learner(hparams, seating, purpose)
            if not (hparams.games_per_worker or seating.has_only_bots):
                workers, undelivered = _fit_to_quota(hparams, seating.nb_learners, workers, cuts)
                games = min(games, _games_within(quota, undelivered.if_cut))
    first_games = games = hparams.games_per_worker or games
    if nb_games:
        first_games = min(games, math.ceil(nb_games / workers))
    elif cuts.at_the_end:
        # Games join as others get on, so that a learner does not see them all in one year.
        first_games = min(games, hparams.batch_size)
    if undelivered and cuts.need_values:  # Only its first items show whether a game gets cut.
        first_games = min(first_games, _games_within(quota, undelivered.if_whole))
    # Where a game is one partial, every other item is a complete game, which adds no transitions.
    in_flight = pool.most_in_flight * (
        2 if cuts.at_the_end and not (cuts.phases or cuts.seconds) else 1
    )
    return Sizes(workers, games, first_games, cuts, min(in_flight, hparams.batch_size), undelivered)


def _repeatable_sizes(hparams: HParams, seating: Seating, pool: Pool, purpose: Purpose) -> Sizes:
    """The cuts and the games in play decide the stream, so neither depends on the machine."""
    cuts = _cuts_for_a_learner(hparams, seating, purpose)._replace(waits=True)
    of_a_game = _undelivered_of_a_game(hparams, seating.nb_learners, cuts).if_cut
    games = min(_MOST_GAMES_IN_A_ROTA, _games_within(hparams.nb_transitions_per_update, of_a_game))
    workers = hparams.workers or min(pool.nb_cores, games)
    share = math.ceil(games / workers)
    # Items wait for their place outside the stream, so those in flight are no overshoot.
    return Sizes(workers, share, share, cuts, 4 * pool.most_in_flight, games_in_rota=games)


def _cuts_for_a_learner(hparams: HParams, seating: Seating, purpose: Purpose) -> Cuts:
    if hparams.update_phases is not None or hparams.update_interval:
        return Cuts.from_hparams(hparams)
    phases = _TRAINING_UPDATE_PHASES if purpose == "training" else _USUAL_UPDATE_PHASES
    return Cuts(0 if seating.has_only_bots else phases, 0, at_the_end=True, need_values=True)


def _undelivered_of_a_game(hparams: HParams, seats: int, cuts: Cuts) -> Undelivered:
    if_whole = seats * _PHASES_A_YEAR * hparams.max_nb_years
    return Undelivered(min(if_whole, seats * cuts.phases or if_whole), if_whole)


def _fit_to_quota(
    hparams: HParams, seats: int, workers: int, cuts: Cuts
) -> tuple[int, Undelivered]:
    """Returns the workers, fewer than the cores if the quota cannot keep them all busy."""
    if_cut, if_whole = _undelivered_of_a_game(hparams, seats, cuts)
    if not hparams.workers:
        quota = hparams.nb_transitions_per_update
        each = max(if_whole, _FEWEST_USUAL_GAMES * if_cut if cuts.phases else 0)
        workers = min(workers, _games_within(quota, each))
    return workers, Undelivered(workers * if_cut, workers * if_whole)


def _games_within(quota: int, transitions_of_each: int) -> int:
    return max(1, _UNDELIVERED_QUOTAS * quota // transitions_of_each)


def _usual_games(seating: Seating, purpose: Purpose) -> int:
    if purpose == "agent":
        return 1
    if purpose == "gate":  # Results then come in as the match goes.
        return 70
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
    lead = Lead.within(hparams.quotas_ahead, hparams.max_policy_lag)
    lag = (hparams.max_policy_lag or 0) - lead.quotas - lead.versions
    return int(hparams.nb_transitions_per_update * (lag or _SHARE_WITHOUT_LAG))


def _check_room(hparams: HParams, workers: int, games: int, phases: int, seats: int) -> None:
    held, allowed = phases or _PHASES_A_YEAR * hparams.max_nb_years, _most_undelivered(hparams)
    if workers * games * held > allowed // seats:
        raise InputError(
            f"max_policy_lag {hparams.max_policy_lag} cannot be kept: {counted(workers, 'worker')} "
            f"x {games} games_per_worker x {counted(held, 'phase')} between cuts "
            f"x {counted(seats, 'seat')} leave "
            f"{workers * games * held * seats} transitions undelivered, and "
            f"nb_transitions_per_update {hparams.nb_transitions_per_update} allows {allowed}; "
            "lower games_per_worker or update_phases, or raise the quota or the lag"
        )
