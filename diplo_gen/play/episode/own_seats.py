"""The seats of a game that users' own players have."""

import copy
from collections.abc import Mapping

from diplo_gen.base.returned import Method
from diplo_gen.config.hparams import HParams
from diplo_gen.engine import _core
from diplo_gen.engine.game import wrap_game
from diplo_gen.engine.maps import load_map
from diplo_gen.models.inference.interfaces import Decision
from diplo_gen.models.inference.returned import checked_decision
from diplo_gen.play.episode.setup import result_of
from diplo_gen.play.players.players import Orders, Player, PlayerWithSettings, settings_of
from diplo_gen.play.players.turns import PastPhases, Turn
from diplo_gen.protos.game_pb2 import SavedGame


class OwnSeats:
    def __init__(
        self,
        trajectory: _core.Trajectory,
        header: SavedGame,
        players: Mapping[str, Player],
        key: str,
        hparams: HParams,
    ) -> None:
        self._trajectory, self._header, self._key = trajectory, header, key
        self.players = {
            power: player.player if isinstance(player, PlayerWithSettings) else player
            for power, player in players.items()
        }
        self._hparams = {power: settings_of(players[power]).over(hparams) for power in players}
        self._game = wrap_game(load_map(header.map), trajectory.game())

    async def ask(self) -> dict[str, Decision]:
        decisions = {}
        for power, player in self.players.items():
            if self._game.get_orderable_locations(power):
                orders: Orders = await result_of(player.get_orders(self._turn(power)))
                decision = orders if isinstance(orders, Decision) else Decision(orders)
                decisions[power] = checked_decision(
                    Method(player, "get_orders"), decision, self._game
                )
        return decisions

    async def call_hook(self, name: str) -> None:
        for power, player in self.players.items():
            if hook := getattr(player, name, None):
                await result_of(hook(self._turn(power, f"/{name}")))

    def _turn(self, power: str, purpose: str = "") -> Turn:
        trajectory = self._trajectory
        return Turn(
            copy.copy(self._game),
            power,
            self._hparams[power].temperature,
            self._header.kwargs[power].player_seed,
            f"{self._key}/{trajectory.nb_phases()}/{power}{purpose}",
            self._header.id,
            PastPhases(trajectory),
            trajectory.done_reason(),
        )
