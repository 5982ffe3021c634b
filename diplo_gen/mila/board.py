"""The part of `Game` that is on the board: the phase, the powers and their pieces."""

import random
from collections.abc import Iterable
from typing import Any

from diplo_gen.base.errors import InputError
from diplo_gen.config.hparams import power_named
from diplo_gen.engine.spelling import short_phase
from diplo_gen.mila.arrangement import State, copied
from diplo_gen.mila.map import shared_map
from diplo_gen.mila.position import Position
from diplo_gen.mila.power import DUMMY, Power
from diplo_gen.mila.refusals import OTHER_MAPS, Refused
from diplo_gen.mila.settings import Settings, timestamp_microseconds


class Board(Settings):
    load_map = Refused(OTHER_MAPS)
    phase_abbr = ""

    def __init__(self, game_id: str | None, map_name: str, rules: Iterable[str] | None) -> None:
        super().__init__(game_id, rules)
        self.map = shared_map(map_name)
        self._position = Position(self.map)
        self.powers = {name: Power(self, name) for name in self.map.powers}

    @property
    def map_name(self) -> str:
        return self.map.name

    # The phase

    @property
    def phase(self) -> str:
        return self.map.phase_long(self._position.name, self._position.name)

    @phase.setter
    def phase(self, name: str) -> None:
        self.set_current_phase(name)

    @property
    def phase_type(self) -> str:
        """M, R or A. A completed game keeps that of the phase that it ended in."""
        return (self.outcome[0] if self.is_game_done and self.outcome else self._position.name)[-1]

    @phase_type.setter
    def phase_type(self, letter: str) -> None:
        if letter != self.phase_type:
            raise InputError("phase_type follows the phase: call set_current_phase")

    @property
    def is_game_done(self) -> bool:
        return self._position.name == "COMPLETED"

    def get_current_phase(self) -> str:
        return self._position.name

    current_short_phase = property(get_current_phase)

    def set_current_phase(self, new_phase: str) -> None:
        name = short_phase(str(new_phase)).upper()
        if name != "COMPLETED" and not self.map.phase_long(name, ""):
            raise InputError(f"{new_phase!r:.40} is not a phase, such as S1901M")
        self._position.name = name

    # The powers

    def has_power(self, power_name: str) -> bool:
        return power_name in self.powers

    def get_power(self, power_name: str | None) -> Power | None:
        return self.powers.get((power_name or "").upper())

    def get_map_power_names(self) -> Iterable[str]:
        return self.powers.keys()

    def get_dummy_power_names(self) -> set[str]:
        """Those that are still in the game."""
        return {name for name, power in self.powers.items() if not power.is_eliminated()}

    def get_random_power_name(self) -> str:
        return random.choice(sorted(self.get_dummy_power_names()))

    def get_controllers(self) -> dict[str, str]:
        return dict.fromkeys(self.powers, DUMMY)

    def is_dummy(self, power_name: str) -> bool:
        return self._power(power_name).is_dummy()

    def is_controlled(self, power_name: str) -> bool:
        return self._power(power_name).is_controlled()

    # Their pieces

    def get_units(self, power_name: str | None = None) -> Any:
        """A list, or without a name a dict of lists by power. A dislodged unit has a star."""
        if power_name is None:
            return {name: self.get_units(name) for name in self.powers}
        power = self._power(power_name)
        return [*power.units, *(f"*{unit}" for unit in power.retreats)]

    def get_centers(self, power_name: str | None = None) -> Any:
        """A list, or without a name a dict of lists by power."""
        if power_name is None:
            return {name: self.get_centers(name) for name in self.powers}
        return list(self._power(power_name).centers)

    def set_units(self, power_name: str, units: Iterable[str] | str, reset: bool = False) -> None:
        """Each takes the place of any unit in its province. One with a star is dislodged."""
        power = self._power(power_name)
        texts = [units] if isinstance(units, str) else list(units)
        if reset:
            power.clear_units()
        for text in texts:
            unit = text.upper().strip("* ")
            if len(unit.split()) != 2 or not self.map.is_valid_unit(unit):
                self.error.append(f"invalid unit: {text}")
            elif "*" in text:
                self._place_dislodged(power, unit)
            else:
                self._place(power, unit)

    def set_centers(
        self, power_name: str, centers: Iterable[str] | str, reset: bool = False
    ) -> None:
        power = self._power(power_name)
        given = [name.upper() for name in ([centers] if isinstance(centers, str) else centers)]
        if reset:
            power.clear_centers()
        for center in filter(self.map.scs.__contains__, given):
            for other in self.powers.values():
                other.centers[:] = [name for name in other.centers if name != center]
            power.centers.append(center)

    def clear_units(self, power_name: str | None = None) -> None:
        for power in self._one_or_all(power_name):
            power.clear_units()

    def clear_centers(self, power_name: str | None = None) -> None:
        for power in self._one_or_all(power_name):
            power.clear_centers()

    def get_state(self) -> State:
        state = copied(self._position.state())
        if self.is_game_done and self.phase_type != "A":
            state["builds"] = {name: {"count": 0, "homes": []} for name in self.powers}
        return {"timestamp": timestamp_microseconds(), **state, "note": self.note}

    def get_hash(self) -> str:
        """Of the units and centres. It follows every edit, so it never needs rebuilding."""
        return str(self._position.state()["zobrist_hash"])

    rebuild_hash = get_hash

    @property
    def zobrist_hash(self) -> int:
        return int(self.get_hash())

    def update_hash(self, *arguments: Any, **keywords: Any) -> None:
        """Does nothing, since we keep nothing that an edit could leave out of date."""

    clear_cache = build_caches = update_hash

    # MILA's own helpers, which programs call as well

    def _occupant(self, site: str, any_coast: int = 0) -> str | None:
        """The unit that stands there. With `any_coast`, a coast in `site` is not heeded."""
        for power in self.powers.values():
            for unit in power.units:
                if unit[2:].startswith(site[:3] if any_coast else site):
                    return str(unit)
        return None

    def _unit_owner(self, unit: str, coast_required: int = 1) -> Power | None:
        for power in self.powers.values():
            if any(
                unit == own or (not coast_required and unit[:5] == own[:5]) for own in power.units
            ):
                return power
        return None

    def _build_sites(self, power: Power) -> list[str]:
        """Its homes that it owns and that are empty."""
        owned = (home for home in power.homes if home in power.centers)
        return [home for home in owned if not self._occupant(home, any_coast=1)]

    def _build_limit(self, power: Power, sites: list[str] | None = None) -> int:
        return len(self._build_sites(power) if sites is None else sites)

    def _place(self, power: Power, unit: str) -> None:
        province = unit[2:5]
        for other in self.powers.values():
            other.units[:] = [standing for standing in other.units if standing[2:5] != province]
            other.influence[:] = [loc for loc in other.influence if loc != province]
        power.units.append(unit)
        power.influence.append(province)

    def _place_dislodged(self, power: Power, unit: str) -> None:
        for other in self.powers.values():
            for earlier in [name for name in other.retreats if name[2:5] == unit[2:5]]:
                del other.retreats[earlier]
        neighbours = map(str.upper, self.map.abut_list(unit[2:], incl_no_coast=True))
        reachable = (loc for loc in neighbours if self.map.abuts(unit[0], unit[2:], "-", loc))
        power.retreats[unit] = [loc for loc in reachable if not self._occupant(loc, any_coast=1)]

    def _power(self, power_name: str) -> Power:
        return (
            self.powers.get(power_name) or self.powers[power_named(power_name, tuple(self.powers))]
        )

    def _one_or_all(self, power_name: str | None) -> Iterable[Power]:
        return self.powers.values() if power_name is None else [self._power(power_name)]
