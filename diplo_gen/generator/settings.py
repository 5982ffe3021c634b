"""A run folder remembers its hparams, so that running again goes on with the same games."""

from collections.abc import Mapping
from typing import Any

from diplo_gen.config.errors import InputError
from diplo_gen.config.hparams import HParams, as_hparams, hparam_key
from diplo_gen.config.text import user_path
from diplo_gen.generator.job import with_seed
from diplo_gen.selfplay.players import MODEL_KINDS, make_player, name_of
from diplo_gen.store.run_folder import RunFolder

# These say how games are made and delivered, not which games they are.
CHANGEABLE_KEYS = frozenset(
    {
        "batch_size",
        "games_per_worker",
        "max_disk_gb",
        "max_policy_lag",
        "nb_transitions_per_update",
        "pool",
        "ray_address",
        "serving",
        "serving_folder",
        "update_interval",
        "update_phases",
        "worker_timeout",
        "workers",
    }
)


def settle_hparams(folder: RunFolder, given: Mapping[str, Any]) -> HParams:
    """The given hparams over the folder's. Refuses a change that would mix two kinds of game."""
    stored = folder.manifest.hparams
    merged = (stored or {}) | {hparam_key(key): value for key, value in given.items()}
    hparams = _with_absolute_paths(as_hparams(merged))
    if stored is None:
        return with_seed(hparams)
    earlier = as_hparams(stored)
    if hparams.seed is None:
        hparams = hparams.replace(seed=earlier.seed)
    for key in HParams.model_fields if folder.index.totals.next_game_number else ():
        before, now = getattr(earlier, key), getattr(hparams, key)
        if before != now and key not in CHANGEABLE_KEYS:
            raise InputError(
                f"{folder.path} was started with {key} {_shown(before)}, not {_shown(now)}; "
                "leave that out to go on with it, or choose another folder"
            )
    return hparams


def _with_absolute_paths(hparams: HParams) -> HParams:
    return hparams.replace(
        expert_dataset=[user_path(path).resolve() for path in hparams.expert_dataset],
        serving_folder=hparams.serving_folder and user_path(hparams.serving_folder).resolve(),
        players=[
            name_of(make_player(name)) if name.partition(":")[0].lower() in MODEL_KINDS else name
            for name in hparams.players
        ],
    )


def _shown(value: object) -> str:
    return ",".join(value) if isinstance(value, tuple) else str(value)
