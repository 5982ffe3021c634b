"""Changes to a server's settings, while it runs and when it starts again."""

import contextlib
import json
import logging
import math
from collections.abc import Mapping
from typing import Any

from diplo_gen.base.errors import InputError, unknown_name
from diplo_gen.config.hparams import HParams, Role, as_hparams, hparam_key, keys_with
from diplo_gen.config.start_entries import reweighed
from diplo_gen.data.store.changes import store_hparams
from diplo_gen.data.store.run_folder import RunFolder
from diplo_gen.generator.prepared_run import PreparedRun
from diplo_gen.generator.run_spec import settle_hparams
from diplo_gen.generator.sizing import check_lag
from diplo_gen.play.players.league import LATEST, PAST, draws_past_versions
from diplo_gen.play.players.players import BOT_NAMES
from diplo_gen.protos import stream_pb2 as pb
from diplo_gen.server.state import ServerState

log = logging.getLogger(__name__)

_STEERED_KEYS = sorted(keys_with(Role.STEERED))
_LONGEST_REQUEST = 1 << 16


def settle_for_serving(
    folder: RunFolder, given: Mapping[str, Any]
) -> tuple[HParams, dict[str, Any]]:
    """Returns the hparams, and what the folder is to keep as `started_with`.

    A supervisor restarts a server with the flags that it first had, which must not undo `set`.
    """
    hparams = settle_hparams(folder, given, Role.DELIVERY | Role.CURRICULUM)
    stored, kept = as_hparams(folder.manifest.hparams), {}
    for key, then in (folder.manifest.started_with or {}).items():
        if getattr(hparams, key, None) in (
            getattr(as_hparams({key: then}), key),
            getattr(stored, key),
        ):
            hparams, kept[key] = hparams.replace(**{key: getattr(stored, key)}), then
            log.info("%s stays as it was set while the server ran; a new value changes it", key)
    return hparams, kept


class Steering:
    """gRPC calls it on the server's event loop. A refused change changes nothing.

    It only weighs what the server was started with, so a client can have nothing imported or read.
    """

    def __init__(self, state: ServerState, run: PreparedRun) -> None:
        self._state, self._run = state, run

    def set_hparams(self, request: pb.SetHparamsRequest) -> pb.SettingsReply:
        state, changes = self._state, _parse(request.hparams)
        state.refuse_if_repeatable("a change of hparams", "it holds from whenever it arrives")
        if "start_strategy" in changes:
            try:
                entries = reweighed(state.hparams.start_strategy, changes["start_strategy"])
            except InputError as error:
                raise InputError(f"hparam start_strategy: {error}") from None
            changes["start_strategy"] = entries
        hparams = state.hparams.replace(**changes)
        if "league" in changes:
            self._check_league(hparams)
        check_lag(hparams, self._run.sizes, self._run.setup.seating.nb_learners)
        before = state.hparams.model_dump(include=set(changes))
        started_with = before | (state.folder.manifest.started_with or {})
        store_hparams(state.folder, hparams.model_dump(), "set", started_with=started_with)
        self._run.starts.steer(hparams)
        state.set_hparams(hparams)
        changed = json.dumps(hparams.model_dump(include=set(changes)))
        log.info("from offset %d on: %.500s", state.folder.index.totals.offset + 1, changed)
        return pb.SettingsReply(hparams=changed)

    def _check_league(self, hparams: HParams) -> None:
        first = self._run.spec.hparams
        if first.mode != "league":
            raise InputError(f"this run has no league: its mode is {first.mode}")
        known = {PAST, LATEST, *BOT_NAMES, *first.league_weights}
        for name in hparams.league_weights.keys() - known:
            raise unknown_name("league opponent", name, known)
        if draws_past_versions(hparams) and not draws_past_versions(first):
            raise InputError("the run keeps no past versions; restart it with a weight for past")


def parse_object(text: str, what: str) -> dict[str, Any]:
    """A number that is not finite stays text, since run.json could not hold it."""

    def finite(digits: str) -> float | str:
        return float(digits) if math.isfinite(float(digits)) else digits

    given = None
    with contextlib.suppress(ValueError, RecursionError):
        if len(text) <= _LONGEST_REQUEST:
            given = json.loads(text, parse_float=finite, parse_constant=str)
    if not (given and isinstance(given, dict)):
        raise InputError(f"give some {what}, as a JSON object of at most 64 KiB")
    return given


def _parse(text: str) -> dict[str, Any]:
    changes = {hparam_key(key): value for key, value in parse_object(text, "hparams").items()}
    for key, value in changes.items():
        if key not in HParams.model_fields:
            raise unknown_name("hparam", key, _STEERED_KEYS)
        if key not in _STEERED_KEYS:
            raise InputError(
                f"a running server cannot change {key}, only {', '.join(_STEERED_KEYS)}"
            )
        if value in (None, ""):
            raise InputError(f"hparam {key} needs a value")
    return changes
