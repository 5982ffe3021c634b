"""A league: each game draws its opponents by weight."""

import dataclasses
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from random import Random

from diplo_gen.base.errors import InputError, unknown_name
from diplo_gen.config.hparams import HParams
from diplo_gen.models.model_folders import BUNDLED
from diplo_gen.play.players.players import (
    BOT_NAMES,
    AnyPlayer,
    ModelPlayer,
    make_player,
    name_of,
    shares_learners_model,
)

PAST, LATEST = "past", "latest"  # in the hparam `league`


class League:
    """Fills the seats after the learner's that have the first one's model."""

    def __init__(self, players: Sequence[AnyPlayer], hparams: HParams) -> None:
        self._players, self._decay = players, hparams.league_decay
        self.seats = {
            seat: player
            for seat, player in enumerate(players)
            if seat >= (hparams.learner_seats or 1)
            and isinstance(player, ModelPlayer)
            and shares_learners_model(players, seat)
        }
        if not self.seats:
            raise InputError(
                "mode league has no seat to fill: give one model as players, "
                "leave it seats beyond learner_seats, and name the opponents in the hparam league"
            )
        # A bot can be given a weight while the run goes on, and any other only if it is here.
        names = {*hparams.league_weights, *BOT_NAMES} - {PAST, LATEST}
        self._others = {name: _entrant(name) for name in names}

    @property
    def model_paths(self) -> list[Path]:
        """Of the fixed models that it may seat."""
        models = (it for it in self._others.values() if isinstance(it, ModelPlayer))
        return sorted({it.path for it in models if it.path})

    def draw(
        self, random: Random, weights: Mapping[str, float], lines: Mapping[int, int]
    ) -> tuple[AnyPlayer, ...]:
        """`lines` has the line of each past version. A model that has none stands in for them."""
        versions = sorted(lines)
        players = list(self._players)
        chances = [self._decay**age for age in reversed(range(len(versions)))]
        for seat, model in self.seats.items():
            name = random.choices(list(weights), list(weights.values()))[0]
            version = random.choices(versions or [None], chances or None)[0]
            if name == PAST and version is not None:
                players[seat] = dataclasses.replace(model, version=version, line=lines[version])
            elif name not in (PAST, LATEST):
                players[seat] = self._others[name]
        return tuple(players)

    def recall(self, names: Sequence[str]) -> tuple[AnyPlayer, ...]:
        """The players that a saved game names. The latest model stands in for one that has left."""
        players = list(self._players)
        others = {name_of(player): player for player in self._others.values()}
        for seat, model in self.seats.items():
            if names[seat] in others:
                players[seat] = others[names[seat]]
            elif past := re.fullmatch(rf"{re.escape(model.name)}@(\d+)(?:~(\d+))?", names[seat]):
                version, line = map(int, past.groups("0"))
                players[seat] = dataclasses.replace(model, version=version, line=line)
        return tuple(players)


def _entrant(name: str) -> AnyPlayer:
    player = make_player(name) if ":" in name or name in (*BOT_NAMES, *BUNDLED) else None
    if player is None:
        raise unknown_name("league opponent", name, (PAST, LATEST, *BOT_NAMES, "model:PATH"))
    return player
