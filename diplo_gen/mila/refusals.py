"""What MILA's package has beyond no-press play. It can be imported, and raises when it is used."""

from typing import Any, NoReturn

from diplo_gen.base.errors import InputError
from diplo_gen.engine.maps import OTHER_RULES

GLOBAL = "GLOBAL"


def refuse_press(*arguments: Any, **keywords: Any) -> NoReturn:
    raise InputError("diplo_gen.mila is for no-press play: it has no press, and so no messages")


def refuse_network(*arguments: Any, **keywords: Any) -> NoReturn:
    raise InputError("diplo_gen.mila plays in one process: it has no network game, users or votes")


def check_rule(rule: str) -> None:
    if rule in OTHER_RULES:
        raise InputError(f"the rule {rule} changes {OTHER_RULES[rule]}; diplo_gen.mila lacks it")


class Message:
    __init__ = refuse_press


class Server:
    __init__ = refuse_network


class Connection:
    __init__ = refuse_network


connect = refuse_network
