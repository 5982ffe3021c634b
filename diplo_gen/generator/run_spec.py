"""What a run plays, and the hparams that its folder remembers for it."""

import secrets
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from diplo_gen.base.errors import InputError
from diplo_gen.base.files import user_path
from diplo_gen.config.hparams import HParams, Role, as_hparams, hparam_key, keys_with
from diplo_gen.config.idle import refuse_idle
from diplo_gen.config.repeatable import FREE_KEYS, refuse_unrepeatable
from diplo_gen.config.start_entries import with_absolute_paths
from diplo_gen.data.store.run_folder import RunFolder
from diplo_gen.data.targets.advantages import AdvantageFunction, choose_advantage_fn
from diplo_gen.data.targets.rewards import RewardFunction, choose_reward_fn
from diplo_gen.models.inference.adapter_choice import choose_adapter
from diplo_gen.models.inference.interfaces import Adapter
from diplo_gen.models.model_folders import BUNDLED
from diplo_gen.play.episode.setup import Cuts, GameSetup, find_env_constructor
from diplo_gen.play.players.players import ModelPlayer, parse_player, settled
from diplo_gen.play.players.seating import make_seating


def with_seed(hparams: HParams) -> HParams:
    return hparams.replace(seed=secrets.randbits(32)) if hparams.seed is None else hparams


@dataclass(frozen=True)
class RunSpec:
    """It travels to the workers, each of which makes its own players from their names."""

    run_id: str
    hparams: HParams
    reward_fn: RewardFunction | str | None = None
    advantage_fn: AdvantageFunction | str | None = None
    adapter: Adapter | None = None  # in place of the hparam's
    roster: tuple[str, ...] = ()  # players that a game's request may seat

    def make_setup(self) -> GameSetup:
        """Imports and makes the players, rewards and adapter. Raises InputError if it cannot."""
        hparams = self.hparams
        assert hparams.seed is not None
        refuse_unrepeatable(hparams)
        return GameSetup(
            self.run_id,
            hparams.seed,
            hparams,
            make_seating(hparams.players, hparams, self.roster),
            choose_reward_fn(self.reward_fn, hparams),
            choose_advantage_fn(self.advantage_fn, hparams),
            self.adapter or choose_adapter(hparams),
            Cuts.from_hparams(hparams),
            find_env_constructor(hparams),
        )


def settle_hparams(
    folder: RunFolder, given: Mapping[str, Any], changeable: Role = Role.DELIVERY
) -> HParams:
    """The given hparams over the folder's. Refuses a change that would mix two kinds of game."""
    stored, has_played = folder.manifest.hparams, folder.index.totals.next_game_number > 0
    if stored is None and has_played:
        raise InputError(
            f"{folder.path} holds the games of a tournament; choose another folder, to which "
            "diplo-gen import can copy them"
        )
    given = {hparam_key(key): value for key, value in given.items()}
    hparams = as_hparams((stored or {}) | given)
    earlier = None if stored is None else as_hparams(stored)
    if earlier and has_played:
        hparams = _with_same_bundled(hparams, earlier)
    hparams = with_lasting_names(hparams)
    # A server's agents bring players of their own, which inherit its settings.
    refuse_idle(hparams, {*given, "players"} if Role.CURRICULUM in changeable else given, earlier)
    if earlier is None:
        return with_seed(hparams)
    if hparams.seed is None:
        hparams = hparams.replace(seed=earlier.seed)
    # What an upgrade has changed is still what most of the folder was played with.
    before_upgrade = (folder.manifest.upgraded or {}).get("hparams_before", {})
    free_keys = FREE_KEYS if earlier.repeatable else keys_with(changeable)
    for key in HParams.model_fields if has_played else ():
        before, now = getattr(earlier, key), getattr(hparams, key)
        is_same = now in (before, before_upgrade.get(key, before))
        if not is_same and key not in free_keys:
            raise InputError(
                f"{folder.path} was started with {key} {_shown(before)}, not {_shown(now)}; "
                "leave that out to go on with it, or choose another folder"
            )
    return hparams


def _with_same_bundled(hparams: HParams, earlier: HParams) -> HParams:
    """The command that started a folder goes on with it, though `model` is now a newer one."""
    if hparams.serving or len(hparams.players) != len(earlier.players):
        return hparams
    players = [*map(parse_player, hparams.players)]
    for seat, (now, then) in enumerate(
        zip(players, map(parse_player, earlier.players), strict=True)
    ):
        if not (isinstance(now, ModelPlayer) and isinstance(then, ModelPlayer)):
            continue
        if now.path is None and then.path in BUNDLED.values():
            players[seat] = replace(now, path=then.path)
    return hparams.replace(players=[player.name for player in players])


def with_lasting_names(hparams: HParams) -> HParams:
    """They mean the same from another working folder, and in a later release."""
    return hparams.replace(
        expert_dataset=[user_path(path).resolve() for path in hparams.expert_dataset],
        start_strategy=with_absolute_paths(hparams.start_strategy),
        serving_folder=hparams.serving_folder and user_path(hparams.serving_folder).resolve(),
        players=[settled(parse_player(name), hparams).name for name in hparams.players],
        league={
            parse_player(name).name if ":" in name else name: weight
            for name, weight in hparams.league_weights.items()
        },
    )


def _shown(value: object) -> str:
    return (",".join(map(str, value)) if isinstance(value, tuple) else str(value))[:300]
