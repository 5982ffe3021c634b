"""The rules, under the method names of MILA's `diplomacy` package."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple, NoReturn, Self, overload

from diplo_gen.base.errors import InputError
from diplo_gen.base.numbers import as_seed, as_whole
from diplo_gen.config.hparams import power_named
from diplo_gen.engine import _core
from diplo_gen.engine.maps import Map, load_map, recorded_map
from diplo_gen.engine.spelling import respelled_state
from diplo_gen.protos.game_pb2 import PhaseHistory, State


class Game:
    """A position and the orders given for it. It keeps no history, so copies are cheap.

    It can be copied and pickled. A method that raises InputError has changed nothing, and each one
    that takes a power's name raises it for a power that the map does not have.

    Args:
        map_name: "standard", "standard_france_austria" or "standard_germany_italy", for that map's
            opening. Or the `State` of a saved game's phase.

    Raises:
        InputError: The map is unknown, or the position is impossible.
    """

    __slots__ = ("_core", "_map", "_powers")

    @overload
    def __init__(self, map_name: str = "standard") -> None: ...
    @overload
    def __init__(self, state: State, /) -> None: ...
    def __init__(self, map_name: str | State = "standard") -> None:
        self._map = load_map(
            recorded_map(map_name.map) if isinstance(map_name, State) else map_name
        )
        self._core = _core.Game(self._map.core)
        self._powers: dict[str, Power] | None = None
        if isinstance(map_name, State):
            self.set_state(map_name)

    @property
    def map_name(self) -> str:
        """Such as "standard"."""
        return self._map.name

    @property
    def powers(self) -> dict[str, "Power"]:
        """The powers of the map, by name."""
        if self._powers is None:
            self._powers = {name: Power(name, self._core) for name in self._map.powers}
        return self._powers

    @property
    def is_game_done(self) -> bool:
        """Whether a power has won, or the hundredth year has ended."""
        return self._core.is_done()

    def get_current_phase(self) -> str:
        """Returns a name such as S1901M, F1901R or W1901A, or COMPLETED at the end."""
        return self._core.phase_name()

    def get_all_possible_orders(self) -> dict[str, list[str]]:
        """Returns the legal orders at every location."""
        return self._core.all_possible_orders()

    @overload
    def get_orderable_locations(self, power_name: None = None) -> dict[str, list[str]]: ...
    @overload
    def get_orderable_locations(self, power_name: str) -> list[str]: ...
    def get_orderable_locations(
        self, power_name: str | None = None
    ) -> list[str] | dict[str, list[str]]:
        """Says where there are orders to give.

        Args:
            power_name: Such as "FRANCE", or None for all.

        Returns:
            The provinces, sorted. Without a name, it is a dict of them by power.
        """
        if power_name is not None:
            return self._core.orderable_locations(power_name)
        return {name: self._core.orderable_locations(name) for name in self._map.powers}

    def set_orders(self, power_name: str, orders: Iterable[str] | str) -> list[str]:
        """Adds to a power's orders.

        The last order for a unit wins. Builds and removals count in the order given; one replaces
        that of an earlier call in its province, and a second in the same call is dropped.

        Args:
            power_name: Such as "FRANCE".
            orders: One or more, spelt as docs/engine.md allows.

        Returns:
            Those that were dropped, since they are not legal. Their units hold.

        Raises:
            InputError: A text is no order at all.
        """
        return self._core.set_orders(power_name, (orders,) if isinstance(orders, str) else orders)

    def get_orders(self, power_name: str | None = None) -> list[str] | dict[str, list[str]]:
        """Lists the orders given so far, as the legal list spells them.

        Args:
            power_name: Such as "FRANCE", or None for all.

        Returns:
            The orders. Without a name, it is a dict of them by power.
        """
        return self._of_power(self._core.orders(), power_name)

    def clear_orders(self, power_name: str | None = None) -> None:
        """Takes back the orders given so far.

        Args:
            power_name: Such as "FRANCE", or None for all.
        """
        for name in self._map.powers if power_name is None else (power_name,):
            self._core.clear_orders(name)

    def process(self) -> _core.ProcessedPhase:
        """Plays the phase, and goes on to the next in which there is something to order.

        Returns:
            The phase that was played.
        """
        return self._core.process()

    def play_out(self, bots: str | Mapping[str, str], seed: int = 0, last_year: int = 1935) -> int:
        """Has baseline bots play on inside the core.

        Args:
            bots: One name for all the powers, or a dict of names by power. A power with none holds.
            seed: Decides their draws.
            last_year: The last year to play, unless the game ends sooner.

        Returns:
            The number of phases played.

        Raises:
            InputError: A bot is unknown, or a number is bad.
        """
        if not isinstance(bots, str | Mapping):
            raise InputError(
                f"bots should be a name, or a dict of names by power, not {bots!r:.40}"
            )
        last_year = as_whole("last_year", last_year, most=2**31 - 1)
        by_power = dict.fromkeys(self._map.powers, bots) if isinstance(bots, str) else bots
        named = {power_named(power, self._map.powers): bot for power, bot in by_power.items()}
        slots = [named.get(power, "").lower() for power in self._map.slots]
        return self._core.play_out(slots, as_seed(seed), 0, last_year, 2**63)

    def get_units(self, power_name: str | None = None) -> list[str] | dict[str, list[str]]:
        """Lists the units on the board.

        Args:
            power_name: Such as "FRANCE", or None for all.

        Returns:
            Texts such as "A PAR", with a * before one that is dislodged. Without a name, it is a
            dict of them by power.
        """
        return self._of_power(self._core.state()["units"], power_name)

    def get_centers(self, power_name: str | None = None) -> list[str] | dict[str, list[str]]:
        """Lists the supply centres that are owned.

        Args:
            power_name: Such as "FRANCE", or None for all.

        Returns:
            Provinces such as "PAR". Without a name, it is a dict of them by power.
        """
        return self._of_power(self._core.state()["centers"], power_name)

    def get_state(self) -> dict[str, Any]:
        """Returns the position as a new dict with MILA's keys, which `set_state` takes."""
        return self._core.state()

    def set_state(
        self, state: Mapping[str, Any] | State, previous_movement: PhaseHistory | None = None
    ) -> None:
        """Puts the game in another position, and clears the orders.

        Args:
            state: A saved game's `State`, or a dict with `name`, `units` and `centers`, and
                `retreats` in a retreat phase. Units and places may be spelt as in orders, and the
                phase as "SPRING 1901 MOVEMENT".
            previous_movement: The latest movement phase before it, from a saved game. Models see
                its orders.

        Raises:
            InputError: The position is impossible, or `previous_movement` is no movement phase.
        """
        past = b""
        if previous_movement is not None:
            if not (
                isinstance(previous_movement, PhaseHistory) and previous_movement.name.endswith("M")
            ):
                raise InputError("previous_movement should be a movement phase of a saved game")
            past = previous_movement.SerializeToString()
            self._core.copy().set_last_movement_bytes(past)  # A mistake in it changes nothing.
        if isinstance(state, State):
            self._core.set_state_bytes(state.SerializeToString())
        else:
            self._set_written_state(state)
        self._core.set_last_movement_bytes(past)

    def _set_written_state(self, state: Mapping[str, Any]) -> None:
        """Programs write a state as the core does, so only one that it refuses is respelled."""
        try:
            self._core.set_state(state)
            return
        except InputError:
            if not isinstance(state, Mapping):
                raise
        self._core.set_state(respelled_state(state))

    def _of_power(
        self, by_power: dict[str, list[str]], power_name: str | None
    ) -> list[str] | dict[str, list[str]]:
        return (
            by_power if power_name is None else by_power[power_named(power_name, self._map.powers)]
        )

    def __copy__(self) -> Self:
        twin = type(self).__new__(type(self))
        twin._map, twin._core, twin._powers = self._map, self._core.copy(), None
        return twin

    def __deepcopy__(self, memo: object) -> Self:
        return self.__copy__()

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.map_name,), self._core.snapshot()

    def __setstate__(self, snapshot: tuple[Any, ...]) -> None:
        self._core.restore(*snapshot)

    def __repr__(self) -> str:
        return f"<Game {self.map_name} {self.get_current_phase()}>"


class Power:
    """A view of one power of a game, always up to date. `Game.powers` has them.

    Its lists refuse an edit, which would not reach the game.

    Args:
        name: Such as "FRANCE". It is kept in the attribute of that name.
        game: The core's position, which it reads.
    """

    __slots__ = ("_game", "name")

    def __init__(self, name: str, game: _core.Game) -> None:
        self.name = name
        self._game = game

    @property
    def units(self) -> list[str]:
        """Those that are not dislodged."""
        return _Listing(unit for unit in self._game.state()["units"][self.name] if unit[0] != "*")

    @property
    def centers(self) -> list[str]:
        """The supply centres that it owns."""
        return _Listing(self._game.state()["centers"][self.name])


class _Listing(list[str]):
    """It can be reordered, but refuses an edit, which would not reach the game."""

    def _refuse(self, *arguments: Any) -> NoReturn:
        raise InputError(
            "a power's units and centers cannot be edited: use game.set_state, "
            "diplo_gen.mila.Game, or list(...) for a copy"
        )

    append = extend = insert = remove = pop = clear = __delitem__ = __iadd__ = __imul__ = _refuse

    def __init__(self, names: Iterable[str]) -> None:
        super().__init__(names)
        self._names = frozenset(self)

    def __setitem__(self, place: Any, name: Any) -> None:
        if not (isinstance(name, str) and name in self._names):  # A shuffle swaps its own.
            self._refuse()
        super().__setitem__(place, name)

    def __reduce_ex__(self, protocol: object) -> tuple[Any, ...]:
        return list, (self[:],)


def wrap_game(game_map: Map, core: _core.Game) -> Game:
    """A Game that is a view of `core`, not a copy."""
    game = Game.__new__(Game)
    game._map, game._core, game._powers = game_map, core, None
    return game


def core_of(game: Game) -> _core.Game:
    try:
        return game._core
    except AttributeError:
        given = f"{type(game).__module__}.{type(game).__name__}"
        raise InputError(f"a game should be a diplo_gen.Game, not a {given}") from None


class Adjudication(NamedTuple):
    """What `adjudicate` gives.

    Attributes:
        state: The next position.
        results: By unit, labels such as "bounce". A success has none.
        dropped: The orders that were not legal, for each power that gave any.
    """

    state: dict[str, Any]
    results: dict[str, list[str]]
    dropped: dict[str, list[str]]


def adjudicate(
    state: Mapping[str, Any], orders: Mapping[str, Iterable[str]], map_name: str = "standard"
) -> Adjudication:
    """Plays one phase, and changes neither the state nor the orders.

    Args:
        state: As for `Game.set_state`.
        orders: Lists by power, as for `Game.set_orders`.
        map_name: As for `Game`.

    Returns:
        The next position, the results, and the orders that were dropped.

    Raises:
        InputError: As from those three.
    """
    if not isinstance(orders, Mapping):
        raise InputError(f"orders should be a dict by power, not {type(orders).__name__}")
    game = Game(map_name)
    game.set_state(state)
    dropped = {power: game.set_orders(power, given) for power, given in orders.items()}
    results = game.process().results
    return Adjudication(game.get_state(), results, {p: lost for p, lost in dropped.items() if lost})
