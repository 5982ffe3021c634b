"""What MILA's package has beyond no-press play. It can be imported, and raises when it is used."""

from typing import Any, NoReturn

from diplo_gen.base.errors import InputError

GLOBAL = "GLOBAL"

# By rule, what it would change. The other rules are about press, deadlines and servers.
_RULES_OF_PLAY = {
    "BUILD_ANY": "where a power may build",
    "HOLD_WIN": "when a power wins",
    "SHARED_VICTORY": "when a power wins",
    "DIFFERENT_ADJUDICATION": "how orders are resolved",
}


def refuse_press(*arguments: Any, **keywords: Any) -> NoReturn:
    raise InputError("diplo_gen.mila is for no-press play: it has no press, and so no messages")


def refuse_network(*arguments: Any, **keywords: Any) -> NoReturn:
    raise InputError("diplo_gen.mila plays in one process: it has no network game, users or votes")


def check_rule(rule: str) -> None:
    if rule in _RULES_OF_PLAY:
        raise InputError(f"the rule {rule} changes {_RULES_OF_PLAY[rule]}; diplo_gen.mila lacks it")


class Message:
    __init__ = refuse_press


class Server:
    __init__ = refuse_network


class Connection:
    __init__ = refuse_network


connect = refuse_network
