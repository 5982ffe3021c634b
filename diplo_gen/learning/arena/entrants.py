"""Who is scored: each name stands for one network, from the first game to the last."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from diplo_gen.base.errors import InputError, RunError
from diplo_gen.config.hparams import POWERS, HParams
from diplo_gen.data.store.item import Item
from diplo_gen.data.store.layout import read_manifest
from diplo_gen.models.model_folders import (
    check_model_path,
    find_versions,
    is_version_folder,
)
from diplo_gen.play.players.players import BotPlayer, ModelPlayer, PluginName, parse_player, settled
from diplo_gen.protos.light_games import parse_lightly


class Entrants:
    """A folder of versions enters its newest, whatever is published or fails to load after that.

    An outside server chooses its own version, so that one is noted, and must not change.
    """

    def __init__(self, names: Sequence[str], hparams: HParams) -> None:
        players = [_pinned(name, hparams) for name in names]
        self.names = [player.name for player in players]
        self._outside = {it.name for it in players if isinstance(it, ModelPlayer) and not it.path}
        self._version: int | None = None

    def note(self, item: Item) -> None:
        """Raises RunError if another version of the outside server has played in this game."""
        powers = [
            it for it, name in zip(POWERS, item.players, strict=True) if name in self._outside
        ]
        for phase in parse_lightly(item.zlib).phases if powers else ():
            for version in (
                phase.model_versions[it] for it in powers if it in phase.model_versions
            ):
                if self._version not in (None, version):
                    raise RunError(
                        f"the server went from version {self._version} to version {version}, and "
                        "a score would mix the two; name a version's folder, as model:PATH"
                    )
                self._version = version

    def played(self) -> list[str]:
        """The names, with the version that an outside server gave."""
        known = self._outside if self._version is not None else ()
        return [f"{it}@{self._version}" if it in known else it for it in self.names]


def _pinned(name: str, hparams: HParams) -> BotPlayer | ModelPlayer | PluginName:
    player = settled(parse_player(name), hparams)
    if not isinstance(player, ModelPlayer) or not player.path or is_version_folder(player.path):
        return player
    check_model_path(player.path)
    return replace(player, path=max(find_versions(player.path).items())[1])


def trained_map(names: Sequence[str]) -> str | None:
    """That of the runs whose `models` or `best` these players are in, if any are."""
    maps: dict[str, Path] = {}
    for player in map(parse_player, names):
        if isinstance(player, ModelPlayer) and player.path:
            base = player.path.parent if is_version_folder(player.path) else player.path
            manifest = read_manifest(base.parent) if base.name in ("models", "best") else None
            if manifest and manifest.hparams and "map" in manifest.hparams:
                maps[manifest.hparams["map"]] = base.parent
    if len(maps) > 1:
        runs = " and ".join(f"{run} on {name}" for name, run in maps.items())
        raise InputError(f"the runs were trained on different maps, {runs}; give --map")
    return next(iter(maps), None)
