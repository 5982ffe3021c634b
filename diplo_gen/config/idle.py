"""Settings that are idle: written, but without effect beside the others.

Many a setting needs a switch, as `league` needs `mode`. Who leaves the switch out has forgotten it,
and is refused. Who sets it to something else has chosen, as a sweep does, and is only told.
"""

import logging
from collections.abc import Collection, Mapping
from typing import NamedTuple

from diplo_gen.base.errors import InputError
from diplo_gen.config.hparams import HParams
from diplo_gen.config.player_names import split_name
from diplo_gen.config.seat_settings import SEARCH_KEYS
from diplo_gen.config.start_entries import BackplayEntry, ClassEntry, PositionsEntry, UniformEntry

log = logging.getLogger(__name__)

LEAGUE_KEYS = ("league", "league_size", "league_interval", "league_decay")


class Need(NamedTuple):
    text: str  # It follows the words "has no effect".
    switch: str | None = None  # the hparam that would give it an effect


def unmet_needs(hparams: HParams) -> dict[str, Need]:
    """By hparam, as far as the hparams alone tell."""
    needs = start_needs(hparams)
    if hparams.mode != "league":
        needs |= dict.fromkeys(LEAGUE_KEYS, Need("unless mode is league", "mode"))
    if hparams.mode != "staggered":
        needs["staggered_versions"] = Need("unless mode is staggered", "mode")
    if hparams.pool != "ray":
        needs["ray_address"] = Need("unless pool is ray", "pool")
    if "step" not in hparams.advantage_fn.lower():
        needs["nb_steps"] = Need("unless advantage_fn is n_step", "advantage_fn")
    seated = (*hparams.players, *(hparams.league_weights if hparams.mode == "league" else ()))
    if not any(split_name(name)[0].partition(":")[0].lower() == "search" for name in seated):
        needs |= dict.fromkeys(SEARCH_KEYS, Need("unless a player is search", "players"))
    return needs


def start_needs(hparams: HParams) -> dict[str, Need]:
    """Those of the unmet needs that concern the starts."""
    entries, needs = hparams.start_entries, {}
    for entry in entries:
        power = entry.power if isinstance(entry, PositionsEntry) else None
        if power and hparams.power not in (None, power.upper()):
            needs["start_strategy"] = Need(f"on the power of {entry.name}, since power is set")
    if hparams.env_constructor or any(isinstance(it, ClassEntry) for it in entries):
        return needs  # A user's class is given the hparams, and may read any of these.

    def entry_with(what: str) -> Need:
        return Need(f"unless start_strategy has {what}", "start_strategy")

    if all(it.games for it in entries if isinstance(it, UniformEntry)):
        needs["expert_dataset"] = entry_with("uniform or backplay, without games of its own")
    backplays = [it for it in entries if isinstance(it, BackplayEntry)]
    for key, own in (("window", "window"), ("growth", "growth"), ("centers", "final_centers")):
        if all(getattr(it, own) is not None for it in backplays):
            needs[f"backplay_{key}"] = entry_with(f"backplay, without a {own} of its own")
    if backplays and all(len(it.window or ()) > 1 for it in backplays):
        needs["backplay_growth"] = Need("on a window that follows the version")
    return needs


def refuse_idle(hparams: HParams, given: Collection[str], earlier: HParams | None = None) -> None:
    """`given` has the keys that the user has decided. What a folder had `earlier` may stay."""
    for key, need in unmet_needs(hparams).items():
        is_new = earlier is None or getattr(earlier, key) != getattr(hparams, key)
        if is_written(hparams, key) and is_new and need.switch and need.switch not in given:
            raise InputError(f"hparam {key} has no effect {need.text}")


def mention_idle(hparams: HParams, needs: Mapping[str, Need]) -> None:
    idle = {key: need for key, need in needs.items() if is_written(hparams, key)}
    for need in dict.fromkeys(idle.values()):
        keys = [key for key in idle if idle[key] == need]
        log.warning("%s %s no effect %s", ", ".join(keys), "have" if keys[1:] else "has", need.text)


def is_written(hparams: HParams, key: str) -> bool:
    """Whether it is not at its default, so that a dump of all the hparams adds none."""
    is_set = key in hparams.model_fields_set
    return is_set and bool(getattr(hparams, key) != HParams.model_fields[key].default)
