"""The order of a repeatable stream."""

from collections import deque

from diplo_gen.data.store.index import ItemEntry
from diplo_gen.data.store.index_writer import Index
from diplo_gen.data.store.item import Item

ROTA_NOTE = "rota"
_FIRST_GAMES = 64  # More join as these get on, so that a learner does not see them all in one year.


class Rota:
    """The games in play, in the order in which their next stretches join the stream.

    The first gives one stretch and goes to the back, or if it is over a new game does. So the order
    follows from the stream alone, and not from who plays a game or how fast.

    Args:
        index: It goes on from the rota that is noted there, if one is.
        most_games: It gains a game with each stretch until it has so many.
    """

    def __init__(self, index: Index, most_games: int) -> None:
        self._most_games = most_games
        first = index.unfinished_numbers(), index.totals.next_game_number
        games, self._next_number = index.note(ROTA_NOTE, first)
        self.games: deque[int] = deque(games)
        self._fill_to(_FIRST_GAMES)

    def as_note(self) -> tuple[list[int], int]:
        return list(self.games), self._next_number

    def advance(self, item: Item | ItemEntry) -> None:
        """Takes the stream's next item, which another command may have stored."""
        number, nb_games = item.game_number, len(self.games)
        if number is None:
            return
        self._next_number = max(self._next_number, number + 1)
        is_last_partial = item.done_reason and not item.is_full_game  # The complete game follows.
        if number in self.games and not is_last_partial:
            self.games.remove(number)
            if not item.is_full_game:
                self.games.append(number)
            self._fill_to(nb_games + 1)

    def _fill_to(self, nb_games: int) -> None:
        while len(self.games) < min(nb_games, self._most_games):
            self.games.append(self._next_number)
            self._next_number += 1
