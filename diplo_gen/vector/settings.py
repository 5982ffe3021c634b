"""The hparams that an environment reads, and whom they seat."""

from collections.abc import Mapping, Set
from typing import Any

from diplo_gen.base.errors import InputError
from diplo_gen.config.hparams import LEARNER_KEYS, HParams, Role, as_hparams, hparam_key, keys_with
from diplo_gen.config.idle import is_written, mention_idle, refuse_idle, start_needs
from diplo_gen.config.player_names import split_name
from diplo_gen.engine.maps import load_map
from diplo_gen.play.players.players import (
    BOT_NAMES,
    fill_seats,
    learner_seats,
    parse_player,
    settings_of,
)

CALLER = "model"  # in the hparam `players`: whoever calls `step`

GAME_KEYS = keys_with(Role.START) - {"env_constructor"} | {
    *("map", "seed", "max_nb_years", "auto_draw", "nb_thrashing_states", "reward_fn")
}
SEAT_KEYS = frozenset({"players", "mode", "learner_seats", "temperature"})
RECORD_KEYS = frozenset(
    "record advantage_fn gamma lambda_ nb_steps c_bar p_bar penalty_per_phase".split()
)


def read_hparams(
    given: HParams | Mapping[str, Any] | None,
    keywords: Mapping[str, Any],
    keys_read: Set[str],
    reader: str,
) -> HParams:
    """The hparams may be a whole run's, but a keyword was meant for the `reader`.

    Raises InputError for a keyword that would have no effect on it.
    """
    hparams = as_hparams(given).replace(**keywords)
    for key in sorted({"env_constructor", *map(hparam_key, keywords)} - keys_read - LEARNER_KEYS):
        if is_written(hparams, key):
            raise InputError(f"hparam {key} has no effect on {reader}")
    refuse_idle(hparams, {*hparams.model_fields_set, "players"})
    mention_idle(hparams, start_needs(hparams))
    return _with_callers_settings(hparams) if "players" in keys_read else hparams


def _with_callers_settings(hparams: HParams) -> HParams:
    """Only the caller reads the temperature, so that of its seats is the environment's."""
    names = [split_name(name)[0] for name in hparams.players]
    if tuple(names) == hparams.players:
        return hparams
    players = zip(names, map(parse_player, hparams.players), strict=True)
    settings = {settings_of(player) for name, player in players if name == CALLER}
    if len(settings) > 1:
        raise InputError(
            f"a VectorEnv's inputs have one temperature: give each {CALLER} the same settings"
        )
    return hparams.replace(players=names, **dict(*(it.pairs for it in settings)))


def bots_by_seat(hparams: HParams) -> list[str]:
    """Empty text stands for the caller. Raises InputError unless its seats are the learner's."""
    names = fill_seats(hparams.players, len(load_map(hparams.map).powers))
    if names[0] != CALLER or not {CALLER, *BOT_NAMES}.issuperset(names):
        raise InputError(
            f"a VectorEnv cannot seat {','.join(hparams.players):.200}: the first player is "
            f"{CALLER}, which stands for your choices, and each other is {CALLER} or a bot, as in "
            f"{CALLER},dumbbot"
        )
    callers = tuple(seat for seat, name in enumerate(names) if name == CALLER)
    if hparams.mode in ("staggered", "league") or callers != learner_seats(names, hparams):
        raise InputError(
            f"in a VectorEnv the learner has the seats that name {CALLER}, and bots have the "
            "rest: say so in players, and leave out mode and learner_seats"
        )
    return ["" if name == CALLER else name for name in names]
