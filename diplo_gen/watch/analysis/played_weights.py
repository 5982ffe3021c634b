"""Finds the very weights that played a power's phase of a recorded game."""

import contextlib
import functools
import re
from collections.abc import Iterator
from pathlib import Path

from diplo_gen.base.errors import InputError
from diplo_gen.data.store.layout import OPPONENTS_FOLDER
from diplo_gen.data.targets.values import models_that_played
from diplo_gen.models.kernel import _kernel
from diplo_gen.models.kernel.weights import read_weights
from diplo_gen.models.model_folders import BUNDLED, KERNEL_FILE
from diplo_gen.play.players.players import ModelPlayer, parse_player
from diplo_gen.protos.game_pb2 import ModelSpan, SavedGame

_LARGEST_FILE = 256 << 20
_NB_OPEN_NETWORKS = 4
_PAST_VERSION = re.compile(r"@\d+(~\d+)?$")  # after the name of a league's opponent


class UnknownPolicyError(Exception):
    """Why a player's probabilities cannot be had, as a sentence for the page."""


class PlayedWeights:
    """A record may be a stranger's. So of the places that it names, only a file at the kernel's
    own name is read, which holds nothing but numbers, and nothing is ever run from there."""

    def __init__(self, run_folder: Path) -> None:
        self._run_folder = run_folder
        self._load = functools.lru_cache(_NB_OPEN_NETWORKS)(_load)

    def network_of(self, game: SavedGame, phase_ix: int, power: str) -> _kernel.Network:
        """Raises UnknownPolicyError unless some file has the digest that the record has."""
        span = _span_of(game, phase_ix, power)
        player = dict(zip(game.assigned_powers, game.players, strict=False)).get(power, "")
        for folder in self._places(player, str(span.version)):
            file = folder / KERNEL_FILE
            with contextlib.suppress(OSError, ValueError, InputError):
                if file.is_file() and file.stat().st_size <= _LARGEST_FILE:
                    return self._load(file, span.digest)
        raise UnknownPolicyError(
            f"the weights that played, version {span.version} with digest {span.digest:.16}, are "
            "not here. They may have been pruned, moved or written over, or be of a model that "
            "is not one of diplo-gen's own networks."
        )

    def _places(self, player: str, version: str) -> Iterator[Path]:
        for name in (player, _PAST_VERSION.sub("", player)):
            with contextlib.suppress(InputError, ValueError):
                if isinstance(parsed := parse_player(name), ModelPlayer) and parsed.path:
                    yield from (parsed.path / version, parsed.path)
        # The run may have moved, and it keeps some versions for longer than its learner does.
        for name in ("models", "best", OPPONENTS_FOLDER):
            yield self._run_folder / name / version
        yield from BUNDLED.values()


def _span_of(game: SavedGame, phase_ix: int, power: str) -> ModelSpan:
    if power not in game.phases[phase_ix].model_versions:
        raise UnknownPolicyError("the record names no model for these orders.")
    for span in reversed(models_that_played(game)):
        if power in span.powers and span.first_phase_ix <= game.first_phase_ix + phase_ix:
            if span.digest:
                return span
            break
    raise UnknownPolicyError(
        "the record does not say which weights played. Games from before 0.2.0 do not, nor do "
        "those of a model that gives no digest on a server of yours."
    )


def _load(file: Path, digest: str) -> _kernel.Network:
    stored = read_weights(file)
    if f"{stored.declared.digest:016x}" != digest:
        raise InputError(f"{file} holds other weights")
    return stored.weights.compiled()
