"""Which seat plays which power, and which model it asks."""

import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from diplo_gen.base.errors import InputError
from diplo_gen.base.files import user_path
from diplo_gen.config.hparams import HParams, power_named
from diplo_gen.engine.maps import Map, load_map
from diplo_gen.models.inference.pins import ModelRef
from diplo_gen.models.model_folders import is_version_folder
from diplo_gen.play.players.league import League, draws_past_versions
from diplo_gen.play.players.players import (
    AnyPlayer,
    BotPlayer,
    ModelPlayer,
    fill_seats,
    learner_seats,
    make_player,
    seat_players,
    settled,
    shares_learners_model,
)

OPPONENT = "opponent"  # the served model that holds the learner's past versions


def game_random(seed: int, game_number: int, purpose: str) -> random.Random:
    return random.Random(f"{seed}/{game_number}/{purpose}")


def assign_powers(
    game_map: Map, wanted: str | Sequence[str] | None, seed: int, game_number: int
) -> tuple[str, ...]:
    """The power of each seat. `wanted` is the first seat's, or those of all."""
    names = [wanted] if isinstance(wanted, str) and wanted else wanted or []
    fixed = [power_named(name, game_map.powers) for name in names]
    if len(fixed) > 1 and sorted(fixed) != sorted(game_map.powers):
        raise InputError("power_assignments should be one power, or each of the map's powers once")
    others = [power for power in game_map.powers if power not in fixed]
    game_random(seed, game_number, "seats").shuffle(others)
    return (*fixed, *others)


@dataclass(frozen=True)
class Seating:
    """The players of a run, and what has to be served for them."""

    players: tuple[AnyPlayer, ...]  # by seat
    models: tuple[ModelRef | None, ...]  # by seat: the model that it asks, if any
    learner_seats: tuple[int, ...]
    local_paths: Mapping[str, Path]  # by name: the models to load here, past versions aside
    past_source: Path | None  # the learner's versions, if opponents are to be copied from there
    league: League | None  # It changes `players` and `models` for each game.
    entrants: Mapping[Path | None, ModelRef]  # the fixed models of the league or the roster
    roster: Mapping[str, AnyPlayer]

    @property
    def nb_learners(self) -> int:
        return len(self.learner_seats)

    @property
    def all_players(self) -> list[AnyPlayer]:
        """Whoever may get a seat in some game."""
        return [*self.players, *self.roster.values(), *(self.league.members if self.league else ())]

    @property
    def all_models(self) -> list[ModelRef]:
        """The first seat's first."""
        return [*filter(None, dict.fromkeys((*self.models, *self.entrants.values())))]

    @property
    def has_only_bots(self) -> bool:
        """If so, no game ever waits for an answer, and no decision goes stale."""
        return all(
            isinstance(player, BotPlayer) for player in (*self.players, *self.roster.values())
        )

    @property
    def league_model(self) -> ModelRef | None:
        """The model whose past versions a league draws from, if there is one."""
        model = self.models[min(self.league.seats)] if self.league else None
        return model if model and model.name == OPPONENT else None


def make_seating(
    given: Sequence[AnyPlayer | str], hparams: HParams, roster: Sequence[str] = ()
) -> Seating:
    """Raises InputError if the players do not fit the map or the mode.

    A game's request may seat any players of the `roster` in the place of those `given`.
    """
    if hparams.serving_folder and not hparams.serving:
        raise InputError("the hparam serving_folder is set, but serving is not")
    seated = seat_players(given, len(load_map(hparams.map).powers))
    players = tuple(settled(player, hparams) for player in seated)
    # A class that is named is made once a seat, so its name says which seats are alike.
    entries = zip(players, fill_seats(given, len(players)), strict=True)
    kinds = [player if isinstance(player, ModelPlayer) else entry for player, entry in entries]
    learners = learner_seats(kinds, hparams)
    if len(learners) > len(players):
        raise InputError(f"learner_seats is {len(learners)}, but this map has {len(players)} seats")
    league = League(players, hparams) if hparams.mode == "league" else None
    own = players[0].path if isinstance(players[0], ModelPlayer) else None
    entrants: list[Path | None] = (
        [path for path in league.model_paths if path != own] if league else []
    )
    by_name = {name: settled(make_player(name), hparams) for name in roster}
    entrants += [it.path for it in by_name.values() if isinstance(it, ModelPlayer)]
    seated_paths = [it.path for it in players if isinstance(it, ModelPlayer)]
    paths = dict.fromkeys(filter(None, (*seated_paths, *entrants)))
    names = {path: f"opponent_{index}" if index else "player" for index, path in enumerate(paths)}
    has_no_past = hparams.mode == "league" and not draws_past_versions(hparams)
    past_source = None

    def model_of(seat: int, player: AnyPlayer) -> ModelRef | None:
        nonlocal past_source
        if not isinstance(player, ModelPlayer):
            return None
        is_copy = shares_learners_model(players, seat)
        is_current = seat in learners or hparams.mode == "self-play" or (is_copy and has_no_past)
        if player.path is None:
            if is_copy and not is_current and hparams.serving_folder:
                past_source = user_path(hparams.serving_folder) / "player"
            return ModelRef("player" if is_current else OPPONENT, is_local=False)
        if is_copy and not is_current and not is_version_folder(player.path):
            past_source = player.path
            return ModelRef(OPPONENT, is_local=True)
        return ModelRef(names[player.path], is_local=True)

    models = tuple(model_of(seat, player) for seat, player in enumerate(players))
    return Seating(
        players,
        models,
        learners,
        {name: path for path, name in names.items()},
        past_source,
        league,
        {path: ModelRef(names[path] if path else "player", bool(path)) for path in entrants},
        by_name,
    )
