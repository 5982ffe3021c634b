"""Checks a filter against the run folders that it is for, so that a mistake is no empty result."""

from collections.abc import Iterable, Sequence

from diplo_gen.base.errors import InputError, unknown_name
from diplo_gen.config.hparams import power_named
from diplo_gen.config.values import fold
from diplo_gen.data.store.index import IndexReader
from diplo_gen.data.store.run_reader import (
    NOBODY,
    GameFilter,
    NameKind,
    has_any_game,
    recorded_names,
)
from diplo_gen.engine.maps import load_map
from diplo_gen.models.model_folders import NEWEST_BUNDLED

_ENDINGS = ("solo", "draw", "year limit", "thrashed", "unfinished")
# What else a game may have recorded for a name that a user gives.
_RECORDED_AS = {"model": NEWEST_BUNDLED, "search": f"search:{NEWEST_BUNDLED}"}


def checked_filters(wanted: GameFilter, indexes: Sequence[IndexReader]) -> list[GameFilter]:
    """A game is wanted if it passes any of these. They spell names as the folders do.

    An outcome that a game could have had is no mistake, even if none had it.
    """

    def distinct(what: NameKind) -> set[str]:
        return {name for index in indexes for name in recorded_names(index, what)}

    if wanted.ending:
        ending = "year limit" if fold(wanted.ending) == "phase_limit" else wanted.ending
        endings = {*_ENDINGS, *distinct("ending")}
        wanted = wanted._replace(ending=_one_of("ending", ending, endings))
    if wanted.start:
        wanted = wanted._replace(start=_one_of("start", wanted.start, distinct("start")))
    if wanted.winner or wanted.leader:
        powers = {power for name in distinct("map") for power in load_map(name).powers}
        wanted = _with_checked_outcome(wanted, tuple(powers or load_map().powers))
    if wanted.id and not _any_game(GameFilter(id=wanted.id), indexes):
        raise InputError(f"no game has {wanted.id!r:.200} in its id")
    if wanted.version and not _any_game(GameFilter(version=wanted.version), indexes):
        raise InputError(f"no game was played by version {wanted.version} of a learner's model")
    if not wanted.player:
        return [wanted]
    seated = distinct("player")
    meant = {name for name, recorded in _RECORDED_AS.items() if recorded in seated}
    player = _one_of("player", wanted.player, seated | meant)
    return [wanted._replace(player=it) for it in {player, _RECORDED_AS.get(player)} if it]


def _one_of(kind: str, name: str, known: Iterable[str]) -> str:
    choices = sorted(known)
    alike = [it for it in choices if it == name] or [it for it in choices if fold(it) == fold(name)]
    if alike:
        return alike[0]
    if not choices:
        raise InputError(f"unknown {kind} {name!r:.200}; these games do not record their {kind}s")
    raise unknown_name(kind, name, choices)


def _with_checked_outcome(wanted: GameFilter, powers: tuple[str, ...]) -> GameFilter:
    is_nobody = fold(wanted.winner) == NOBODY
    winner = NOBODY if is_nobody else wanted.winner and power_named(wanted.winner, powers)
    leader = wanted.leader and power_named(wanted.leader, powers)
    if winner and wanted.ending and is_nobody == (wanted.ending == "solo"):
        raise InputError(f"no game can have the winner {winner} and the ending {wanted.ending}")
    if winner and leader and winner not in (NOBODY, leader):
        raise InputError(f"no game can have the winner {winner} and the leader {leader}")
    return wanted._replace(winner=winner, leader=leader)


def _any_game(wanted: GameFilter, indexes: Sequence[IndexReader]) -> bool:
    return any(has_any_game(index, wanted) for index in indexes)
