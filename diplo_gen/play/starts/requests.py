"""What sets one game apart from the others of its run."""

from dataclasses import dataclass, field

from diplo_gen.config.hparams import HParams
from diplo_gen.engine.game import Game, core_of
from diplo_gen.protos.memory_spans import Memory


@dataclass(frozen=True)
class GameRequest:
    game_number: int
    powers: tuple[str, ...]  # by seat
    state: bytes | None = None  # a State to start from
    start_source: str = ""
    start_version: int = 0
    # The zlib partial games already delivered. If there are any, they say how the game started.
    delivered: tuple[bytes, ...] = ()
    draw_number: int | None = None  # Games with the same one share their random draws.
    previous_movement: bytes = b""  # a PhaseHistory, if the start has a past
    start_strategy: str = ""
    players: tuple[str, ...] = ()  # by seat, from the run's roster, if it has one
    # These can be set while a run goes on. None is what the hparams said when it began.
    temperature: float | None = None
    league: str | None = None
    # What the first seat's model starts with, if not zeros.
    memory: Memory | None = field(default=None, compare=False)

    @property
    def draw_key(self) -> int:
        return self.game_number if self.draw_number is None else self.draw_number

    def start(self, hparams: HParams) -> Game:
        game = Game(hparams.map)
        if self.state is not None:
            core_of(game).set_state_bytes(self.state)
            core_of(game).set_last_movement_bytes(self.previous_movement)
        return game
