"""The part of `Game` that is not on the board: its id, status and rules."""

import secrets
import time
from collections.abc import Iterable
from typing import Any

from diplo_gen.base.errors import InputError, unknown_name
from diplo_gen.engine.maps import centers_to_win
from diplo_gen.mila.power import SERVER_TYPE
from diplo_gen.mila.refusals import check_rule, refuse_network, refuse_press

DEFAULT_GAME_RULES = ("SOLITAIRE", "NO_PRESS", "IGNORE_ERRORS", "POWER_CHOICE")
ALL_GAME_STATUSES = ("forming", "active", "paused", "completed", "canceled")

_IMPLIED_RULES = {
    "SOLITAIRE": ("NO_DEADLINE", "CD_DUMMIES", "ALWAYS_WAIT"),
    "CIVIL_DISORDER": ("CD_DUMMIES",),
}
_KNOWN_RULES = {
    *DEFAULT_GAME_RULES,
    *_IMPLIED_RULES["SOLITAIRE"],
    *("CIVIL_DISORDER", "DONT_SKIP_PHASES", "MULTIPLE_POWERS_PER_PLAYER", "NO_CHECK", "NO_DIAS"),
    *("NO_OBSERVATIONS", "PROPOSE_DIAS", "PUBLIC_PRESS", "REAL_TIME", "START_MASTER"),
}


def _has_rule(rule: str) -> Any:
    return property(lambda game: rule in game.rules)


def _has_status(status: str) -> Any:
    return property(lambda game: game.status == status)


class Settings:
    add_message = new_power_message = new_global_message = filter_messages = refuse_press
    set_controlled = update_dummy_powers = update_powers_controllers = refuse_network
    get_controllers_timestamps = is_valid_password = synchronize = refuse_network

    role = SERVER_TYPE
    power = controlled_powers = observer_level = daide_port = registration_password = None

    civil_disorder = _has_rule("CIVIL_DISORDER")
    multiple_powers_per_player = _has_rule("MULTIPLE_POWERS_PER_PLAYER")
    no_observations = _has_rule("NO_OBSERVATIONS")
    no_press = _has_rule("NO_PRESS")
    power_choice = _has_rule("POWER_CHOICE")
    public_press = _has_rule("PUBLIC_PRESS")
    real_time = _has_rule("REAL_TIME")
    solitaire = _has_rule("SOLITAIRE")
    start_master = _has_rule("START_MASTER")

    is_game_forming = _has_status("forming")
    is_game_active = _has_status("active")
    is_game_paused = _has_status("paused")
    is_game_completed = _has_status("completed")
    is_game_canceled = _has_status("canceled")

    def __init__(self, game_id: str | None, rules: Iterable[str] | None) -> None:
        self.game_id = game_id or secrets.token_hex(8)
        self.timestamp_created = timestamp_microseconds()
        self.status = "forming"
        self.note = ""
        self.outcome: list[str] = []
        self.error: list[str] = []  # why orders and units were passed over, in this phase
        self.meta_rules: list[str] = []
        self.no_rules: set[str] = set()
        self.rules: list[str] = []
        for rule in DEFAULT_GAME_RULES if rules is None else rules:
            self.add_rule(rule)
        self.deadline = 0 if "NO_DEADLINE" in self.rules else 300
        self.n_controls = 0 if self.solitaire else None

    @property
    def win(self) -> int:
        return centers_to_win()

    @win.setter
    def win(self, nb_centers: int) -> None:
        if nb_centers != self.win:
            raise InputError(f"diplo_gen.mila cannot change what wins: it is {self.win} centres")

    @property
    def victory(self) -> list[int]:
        return [self.win]

    @victory.setter
    def victory(self, by_year: Iterable[int]) -> None:
        for nb_centers in by_year:
            self.win = nb_centers

    def set_status(self, status: str) -> None:
        if status not in ALL_GAME_STATUSES:
            raise unknown_name("status", status, ALL_GAME_STATUSES)
        self.status = status

    def add_rule(self, rule: str) -> None:
        """One that MILA does not know is passed over, as it is there."""
        check_rule(rule)
        if rule in _KNOWN_RULES:
            added = (*_IMPLIED_RULES.get(rule, ()), rule)
            self.rules += [name for name in added if name not in self.rules]

    def remove_rule(self, rule: str) -> None:
        self.rules[:] = [name for name in self.rules if name != rule]

    # No user controls a power, and so none votes.

    def is_server_game(self) -> bool:
        return True

    def is_player_game(self) -> bool:
        return False

    is_observer_game = is_omniscient_game = has_draw_vote = is_player_game

    def count_controlled_powers(self) -> int:
        return 0

    count_voted = count_controlled_powers

    def get_controlled_power_names(self, username: str) -> list[str]:
        return []

    def clear_vote(self) -> None:
        """There is none to clear."""


def timestamp_microseconds() -> int:
    return time.time_ns() // 1000
