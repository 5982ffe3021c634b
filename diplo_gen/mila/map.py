"""`Map`: the board, as MILA's package describes it.

There a province with two coasts is in lower case in `locs`, and so is a neighbour that a fleet
cannot reach along the shore in `abut_list`.
"""

import functools
import re
from collections.abc import Sequence
from typing import Any

from diplo_gen.engine.maps import FIRST_YEAR, load_map, read_map_file
from diplo_gen.engine.spelling import short_phase
from diplo_gen.mila.by_phase import phase_rank
from diplo_gen.mila.refusals import OTHER_MAPS, PARSING, PICTURES, WORKINGS, Refused

_TERRAINS = {"sea": "WATER", "coast": "COAST", "inland": "LAND"}
_COASTS = {"NC": "NORTH", "SC": "SOUTH", "EC": "EAST"}
_SEASONS = {"S": "SPRING", "F": "FALL", "W": "WINTER"}
_TYPES = {"M": "MOVEMENT", "R": "RETREATS", "A": "ADJUSTMENTS"}
_YEAR = ("SM", "SR", "FM", "FR", "WA")
_SHORT_PHASE = re.compile(r"[SF]\d{4}[MR]|W\d{4}A")
_SWITZERLANDS_NEIGHBOURS = ("MAR", "BUR", "MUN", "TYR", "PIE")
_ADJECTIVES = ("AUSTRIAN", "ENGLISH", "FRENCH", "GERMAN", "ITALIAN", "RUSSIAN", "TURKISH")

# MILA lists neighbours by the alphabet, but for these: in each list, one comes before another.
_OUT_OF_TURN = {
    "BAL": [("LVN", "KIE")],
    "BAR": [("NWY", "NWG")],
    "BUR": [("RUH", "MAR")],
    "CON": [("BUL/EC", "ANK"), ("BUL/SC", "ANK"), ("BLA", "ANK")],
    "GAS": [("BUR", "BRE")],
    "LON": [("YOR", "WAL")],
    "NTH": [("LON", "HEL"), ("NWY", "NWG")],
    "NWG": [("NWY", "NTH")],
    "PAR": [("BUR", "BRE")],
    "SKA": [("NWY", "NTH")],
    "TYS": [("ROM", "NAP")],
    "WES": [("MAO", "LYO")],
}

ConvoyPath = tuple[str, set[str], set[str]]  # where it starts, its seas, and where it may end


class Map:
    """One of our three maps. `use_cache` has no effect."""

    add_homes = Refused(OTHER_MAPS)
    drop = Refused(OTHER_MAPS)
    load = Refused(OTHER_MAPS)
    files = Refused(OTHER_MAPS)
    alias = Refused(PARSING)
    compact = Refused(PARSING)
    keywords = Refused(PARSING)
    norm = Refused(PARSING)
    rearrange = Refused(PARSING)
    vet = Refused(PARSING)
    abuts_cache = Refused(WORKINGS)
    svg_path = Refused(PICTURES)

    root_map = "standard"
    first_year = FIRST_YEAR
    phase = "SPRING 1901 MOVEMENT"
    flow_sign = 1
    validated = 1
    victory = None

    def __init__(self, name: str = "standard", use_cache: bool = True) -> None:
        ours = load_map(name)
        data = read_map_file(ours.name)
        self._places: dict[str, dict[str, str]] = data["places"]
        self.name = ours.name
        self.phase_abbrev = dict(_TYPES)
        self.seq = ["NEWYEAR", *(f"{_SEASONS[step[0]]} {_TYPES[step[1]]}" for step in _YEAR)]
        self.flow = ["SPRING:MOVEMENT,RETREATS", "FALL:MOVEMENT,RETREATS", "WINTER:ADJUSTMENTS"]
        self.unit_names = {"A": "ARMY", "F": "FLEET"}
        self.powers = list(ours.powers)
        self.pow_name = {power: power for power in self.powers}
        adjectives = dict(zip(ours.slots, _ADJECTIVES, strict=True))
        self.own_word = {power: adjectives[power] for power in self.powers} | {"UNOWNED": "UNOWNED"}
        self.abbrev: dict[str, str] = {}
        self.unclear: dict[str, str] = {}
        self.dummies: list[str] = []
        self.error: list[str] = []
        self.inhabits: list[str] = []
        self.owns: list[str] = []
        self.rules: list[str] = []
        setups = data["powers"]
        self.homes = {power: setups[power]["homes"].split() for power in self.powers}
        self.centers = {power: list(own) for power, own in self.homes.items()}
        self.units = {power: list(setups[power]["units"]) for power in self.powers}
        homes = [loc for power in (*self.powers, *setups) for loc in setups[power]["homes"].split()]
        self.scs = list(dict.fromkeys([*homes, *data["centers"].split()]))

        # A province comes after its coasts, and Norway where its old abbreviation did.
        names = sorted(
            self._places, key=lambda loc: (loc[:3].replace("NWY", "NOR"), len(loc) == 3, loc)
        )
        self.loc_coasts = {
            loc: [it for it in names if it[:3] == loc[:3]] for loc in (*names, "SWI")
        }
        self.loc_coasts["SWI"] = ["SWI"]
        spelled = {loc: loc.lower() if self._has_coasts(loc) else loc for loc in names}
        self.locs = [*spelled.values(), "SWI"]
        self.loc_type = {spelled[loc]: _TERRAINS[self._places[loc]["terrain"]] for loc in names}
        self.loc_abut = {spelled[loc]: self._list_neighbours(loc) for loc in names}
        self.loc_name = {_full_name(loc, data["names"]): loc for loc in names}
        self.loc_type["SWI"], self.loc_name["SWITZERLAND"] = "SHUT", "SWI"
        self.loc_abut["SWI"] = list(_SWITZERLANDS_NEIGHBOURS)
        self.aliases = {it.upper(): loc for loc, own in data["names"].items() for it in own}
        self.aliases |= MILAS_OWN_NAMES | {"SWITZERLAND": "SWI"}
        for power in self.powers:
            self.aliases |= {power: power, self.own_word[power]: power}

    def __str__(self) -> str:
        return self.name

    @functools.cached_property
    def dest_with_coasts(self) -> dict[str, list[str]]:
        """By location, its neighbours with all their coasts."""
        return {
            loc.upper(): sorted(
                {coast for other in self.abut_list(loc) for coast in self.find_coasts(other[:3])}
            )
            for loc in self.locs
        }

    @functools.cached_property
    def convoy_paths(self) -> dict[int, list[ConvoyPath]]:
        """By their number of seas, the routes from which no sea can be left out."""
        paths: dict[int, list[ConvoyPath]] = {size: [] for size in range(1, len(self.locs) + 1)}
        provinces = [loc.upper() for loc in self.locs if "/" not in loc]
        borders = {loc: {other[:3].upper() for other in self.abut_list(loc)} for loc in provinces}
        seas = {loc for loc in provinces if self.area_type(loc) == "WATER"}

        def extend(start: str, route: set[str], ahead: set[str], passed: set[str]) -> None:
            for sea in sorted(ahead & seas):
                reached = borders[sea] - passed
                if reached - seas:
                    paths[len(route) + 1].append((start, route | {sea}, reached - seas))
                extend(start, route | {sea}, reached, passed | reached)

        for start in provinces:
            if self.area_type(start) == "COAST":
                extend(start, set(), borders[start], {start} | (borders[start] & seas))
        return paths

    def norm_power(self, power: str) -> str:
        return re.sub(r"[-+,.:\s]", "", power.upper())

    def build_cache(self, force: int = 0) -> None:
        """Does nothing: our maps are complete and valid from the start."""

    validate = build_cache

    def abut_list(self, site: str, incl_no_coast: bool = False) -> list[str]:
        found = list(self.loc_abut.get(site) or self.loc_abut.get(site.lower(), []))
        provinces = dict.fromkeys(loc[:3] for loc in found if "/" in loc)
        return found + list(provinces) if incl_no_coast else found

    def abuts(self, unit_type: str, unit_loc: str, order_type: str, other_loc: str) -> int:
        """1 if such a unit can move (`-`), support (`S`) or convoy (`C`) there, else 0."""
        if unit_type == "?":
            return max(self.abuts(kind, unit_loc, order_type, other_loc) for kind in "AF")
        reach, other = self._reach(unit_loc.upper(), unit_type), other_loc.upper()
        if order_type == "C" and unit_type == "A" and reach:  # There, any neighbour will do.
            return int(
                other in reach
                or (self.area_type(other) == "WATER" and other in self.abut_list(unit_loc))
            )
        if order_type == "S":
            return int(other in self._places and any(loc[:3] == other[:3] for loc in reach))
        return int(other in reach)

    def area_type(self, loc: str) -> str | None:
        return self.loc_type.get(loc.upper()) or self.loc_type.get(loc.lower())

    def find_coasts(self, loc: str) -> list[str]:
        return list(self.loc_coasts.get(loc.upper(), ()))

    def default_coast(self, word: Sequence[str]) -> list[str]:
        """The words of a fleet's move, with the coast if only one is in reach."""
        words = list(word)
        if len(words) == 4 and words[0] == "F" and words[2] == "-":
            coasts = [loc for loc in self._reach(words[1], "F") if loc[:3] == words[3]]
            words[3] = coasts[0] if len(coasts) == 1 else words[3]
        return words

    def is_valid_unit(self, unit: str, no_coast_ok: int = 0, shut_ok: int = 0) -> bool:
        kind, loc = unit.upper().split()
        if loc == "SWI" or kind == "?":
            return bool(shut_ok) if loc == "SWI" else loc in self._places
        return bool(self._reach(loc, kind) or (no_coast_ok and self._has_coasts(loc)))

    @staticmethod
    def phase_abbr(phase: str, default: str = "?????") -> str:
        short = short_phase(phase)
        return short if short != phase or phase in ("COMPLETED", "FORMING") else default

    def phase_long(self, phase_abbr: str, default: str = "?????") -> str:
        phase_abbr = phase_abbr.upper()
        if not _SHORT_PHASE.fullmatch(phase_abbr):
            return default
        return f"{_SEASONS[phase_abbr[0]]} {phase_abbr[1:5]} {_TYPES[phase_abbr[5]]}"

    def find_next_phase(self, phase: str, phase_type: str | None = None, skip: int = 0) -> str:
        return self._step(phase, 1, phase_type, skip)

    def find_previous_phase(self, phase: str, phase_type: str | None = None, skip: int = 0) -> str:
        return self._step(phase, -1, phase_type, skip)

    def compare_phases(self, phase1: str, phase2: str) -> int:
        """1 if the first is later, -1 if it is earlier, else 0. `F1901?` is the end of a season."""
        names = (short_phase(name) for name in (phase1, phase2))
        first, second = (
            phase_rank(name.replace("?", "A" if name[0] == "W" else "R")) for name in names
        )
        return (first > second) - (first < second)

    def _step(self, phase: str, sign: int, phase_type: str | None, skip: int) -> str:
        short = short_phase(phase)
        if short == phase or phase_type not in (None, *_TYPES):
            return phase if short == phase else ""
        place = len(_YEAR) * int(short[1:5]) + _YEAR.index(short[0] + short[5])
        while skip >= 0:
            place += sign
            season, kind = _YEAR[place % len(_YEAR)][0], _YEAR[place % len(_YEAR)][1]
            skip -= phase_type in (None, kind)
        return self.phase_long(f"{season}{place // len(_YEAR)}{kind}")

    def _has_coasts(self, loc: str) -> bool:
        return len(loc) == 3 and len(self.loc_coasts.get(loc, ())) > 1

    def _reach(self, loc: str, unit_type: str) -> list[str]:
        key = {"A": "army", "F": "fleet"}.get(unit_type.upper(), "")
        return self._places.get(loc, {}).get(key, "").split()

    def _list_neighbours(self, loc: str) -> list[str]:
        by_sea, by_land = self._reach(loc, "F"), self._reach(loc, "A")
        if self._has_coasts(loc):
            by_coasts = [it for coast in self.loc_coasts[loc] for it in self._reach(coast, "F")]
            return sorted({*by_land, *by_coasts})
        only_by_land = [it for it in by_land if not any(sea[:3] == it for sea in by_sea)]
        shores = [it for it in only_by_land if by_sea and self._places[it]["terrain"] == "coast"]
        found = [*by_sea, *(it.lower() if it in shores else it for it in only_by_land)]
        found.sort(key=str.upper)
        for early, late in _OUT_OF_TURN.get(loc, ()):
            found.remove(early)
            found.insert(found.index(late), early)
        return found + ["SWI"] * (loc in _SWITZERLANDS_NEIGHBOURS)

    def __deepcopy__(self, memo: object) -> "Map":
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return shared_map, (self.name,)


# Names that the plain Game refuses, as ambiguous or misspelt, and the province that MILA takes.
MILAS_OWN_NAMES = {
    **{"NOR": "NWY", "NORW": "NWY", "LIV": "LVN", "LIVON": "LVN", "NA": "NAO", "NORA": "NAF"},
    **{"BURGANDY": "BUR", "GALACIA": "GAL", "SEVASTAPOL": "SEV", "SEVAST": "SEV", "TYRHH": "TYS"},
    **{"EMD": "EAS", "EAS MED": "EAS", "WMD": "WES", "WES MED": "WES", "N AFR": "NAF"},
    **{"GULFOFL": "LYO", "GULFOFB": "BOT", "NORSEA": "NTH", "NORWSEA": "NWG", "YONKERS": "YOR"},
    **{"MIDATLANTIC": "MAO", "MIDATLANTICOCEAN": "MAO", "BUL/NC": "BUL/EC", "SPA/WC": "SPA/SC"},
}


@functools.cache
def shared_map(name: str) -> Map:
    return Map(name)


def _full_name(loc: str, names: dict[str, list[str]]) -> str:
    name = names[loc[:3]][0].upper()
    return f"{name} ({_COASTS[loc[4:]]} COAST)" if "/" in loc else name
