"""How many games and items are under way, and how often a server cuts its games."""

from diplo_gen.config.errors import InputError
from diplo_gen.config.hparams import HParams
from diplo_gen.engine.maps import load_map
from diplo_gen.generator.job import has_only_bots, usual_games_per_worker
from diplo_gen.processes import count_cores
from diplo_gen.selfplay.seating import count_learner_seats

USUAL_UPDATE_PHASES = 32
_FEWEST_USUAL_PHASES = 4  # Shorter cuts are mostly history, so fewer games are the better trade.
_PHASES_A_YEAR = 5
_LONGER_THAN_ANY_GAME = 10_000
# With no lag at all, whatever is undelivered when a version comes is played again.
_SHARE_WITHOUT_LAG = 0.25
# The partial games of a game in play stay on disk: about twice their size, for a year.
_BYTES_A_GAME_YEAR = {"full": 30_000, "compact": 6_000}


def count_items_on_the_way(hparams: HParams, usual: int) -> int:
    """The most that a worker may have sent unanswered, and so its overshoot of the quota."""
    # Where a game is one partial, every other item is a complete game, which adds no transitions.
    is_doubled = hparams.update_phases == _LONGER_THAN_ANY_GAME and not hparams.update_interval
    return min(usual * (1 + is_doubled), hparams.batch_size)


def size_for_serving(hparams: HParams, nb_cores: int | None = None) -> HParams:
    """Sets `workers`, `games_per_worker` and `update_phases`. Raises InputError if they cannot fit.

    Games hold decisions that are not delivered yet. All of those, workers x games x phases x
    seats, must go out within `max_policy_lag` quotas.
    """
    workers = hparams.workers or nb_cores or count_cores()
    game_bytes = _BYTES_A_GAME_YEAR[hparams.record] * hparams.max_nb_years
    games_on_disk = max(1, int(hparams.max_disk_gb * 1e9) // (game_bytes * workers))
    games = hparams.games_per_worker or min(usual_games_per_worker(hparams), games_on_disk)
    phases = hparams.update_phases
    if hparams.max_policy_lag is None:
        if phases is None and not hparams.update_interval:
            phases = _LONGER_THAN_ANY_GAME if has_only_bots(hparams) else USUAL_UPDATE_PHASES
        return hparams.replace(workers=workers, games_per_worker=games, update_phases=phases)

    seats = count_learner_seats(hparams, load_map(hparams.map))
    allowed = int(
        hparams.nb_transitions_per_update * (hparams.max_policy_lag or _SHARE_WITHOUT_LAG)
    )
    room = allowed // seats
    if phases is None:
        phases = min(USUAL_UPDATE_PHASES, max(_FEWEST_USUAL_PHASES, room // (workers * games)))
        phases = max(1, min(phases, room // (workers * (hparams.games_per_worker or 1))))
    held = phases or _PHASES_A_YEAR * hparams.max_nb_years
    games = hparams.games_per_worker or max(1, min(games, room // (workers * held)))
    workers = hparams.workers or max(1, min(workers, room // (games * held)))
    if workers * games * held > room:
        raise InputError(
            f"max_policy_lag {hparams.max_policy_lag} cannot be kept: {workers} workers x {games} "
            f"games_per_worker x {held} phases between cuts x {seats} seats leave "
            f"{workers * games * held * seats} transitions undelivered, and "
            f"nb_transitions_per_update {hparams.nb_transitions_per_update} allows {allowed}; "
            "lower games_per_worker or update_phases, or raise the quota or the lag"
        )
    return hparams.replace(workers=workers, games_per_worker=games, update_phases=phases)
