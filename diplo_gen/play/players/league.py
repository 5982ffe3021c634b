"""A league: each game draws its opponents by weight."""

import dataclasses
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from random import Random

from diplo_gen.base.errors import InputError, unknown_name
from diplo_gen.config.hparams import HParams
from diplo_gen.config.player_names import split_name
from diplo_gen.config.seat_settings import parse_settings
from diplo_gen.models.model_folders import BUNDLED
from diplo_gen.play.players.players import (
    BOT_NAMES,
    AnyPlayer,
    ModelPlayer,
    make_player,
    name_of,
    refuse_unread,
    shares_learners_model,
)

PAST, LATEST = "past", "latest"  # in the hparam `league`


def draws_past_versions(hparams: HParams) -> bool:
    weights = hparams.league_weights
    return any(weights[name] for name in weights if split_name(name)[0] == PAST)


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
        names = sorted({*hparams.league_weights, *BOT_NAMES, PAST, LATEST})
        of_learner = [name for name in names if split_name(name)[0] in (PAST, LATEST)]
        self._others = {name: _entrant(name) for name in names if name not in of_learner}
        self._copies = {
            seat: {name: _copy_of(model, name) for name in of_learner}
            for seat, model in self.seats.items()
        }

    @property
    def model_paths(self) -> list[Path]:
        """Of the fixed models that it may seat."""
        models = (it for it in self._others.values() if isinstance(it, ModelPlayer))
        return sorted({it.path for it in models if it.path})

    @property
    def members(self) -> list[AnyPlayer]:
        """Whoever it may seat, in any version."""
        copies = (copy for by_name in self._copies.values() for copy in by_name.values())
        return [*self._others.values(), *copies]

    def draw(
        self, random: Random, weights: Mapping[str, float], lines: Mapping[int, int]
    ) -> tuple[AnyPlayer, ...]:
        """`lines` has the line of each past version. A model that has none stands in for them."""
        versions = sorted(lines)
        players = list(self._players)
        chances = [self._decay**age for age in reversed(range(len(versions)))]
        for seat, copies in self._copies.items():
            name = random.choices(list(weights), list(weights.values()))[0]
            version = random.choices(versions or [None], chances or None)[0]
            players[seat] = copies[name] if name in copies else self._others[name]
            if split_name(name)[0] == PAST and version is not None:
                line = lines[version]
                players[seat] = dataclasses.replace(copies[name], version=version, line=line)
        return tuple(players)

    def recall(self, names: Sequence[str]) -> tuple[AnyPlayer, ...]:
        """The players that a saved game names. The latest model stands in for one that has left."""
        players = list(self._players)
        others = {name_of(player): player for player in self._others.values()}
        for seat, copies in self._copies.items():
            by_name = {copy.name: copy for copy in copies.values()}
            past = re.fullmatch(r"(.*)@(\d+)(?:~(\d+))?", names[seat])
            if names[seat] in (known := by_name | others):
                players[seat] = known[names[seat]]
            elif past and past[1] in by_name:
                version, line = int(past[2]), int(past[3] or 0)
                players[seat] = dataclasses.replace(by_name[past[1]], version=version, line=line)
        return tuple(players)


def _copy_of(model: ModelPlayer, name: str) -> ModelPlayer:
    """`past` or `latest`, whose settings go before those of the seat."""
    settings = parse_settings(split_name(name)[1], name)
    refuse_unread(settings, model, name)
    return dataclasses.replace(model, settings=model.settings | settings)


def _entrant(name: str) -> AnyPlayer:
    if ":" not in name and split_name(name)[0] not in (*BOT_NAMES, *BUNDLED):
        raise unknown_name("league opponent", name, (PAST, LATEST, *BOT_NAMES, "model:PATH"))
    return make_player(name)
