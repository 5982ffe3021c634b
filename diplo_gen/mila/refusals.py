"""What MILA's package has beyond no-press play. It can be imported, and raises when it is used."""

from typing import Any, NoReturn

from diplo_gen.base.errors import InputError
from diplo_gen.engine.maps import OTHER_RULES

GLOBAL = "GLOBAL"

PRESS = "is for no-press play: it has no press, and so no messages"
NETWORK = "plays in one process: it has no network game, users or votes"
WORKINGS = "adjudicates in its own way, and keeps none of MILA's working tables"
OTHER_MAPS = "plays on its own three maps, and cannot load or change one"
PARSING = "reads orders only in set_orders: get_orders gives them in full"
PICTURES = "draws its own board, in Game.render"


class Refused:
    """An attribute or method that we lack. It is no AttributeError, since a default given to
    getattr would then be a wrong answer."""

    def __init__(self, reason: str) -> None:
        self._reason = reason

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, instance: object, owner: type) -> Any:
        if instance is None:
            return self
        raise InputError(f"{owner.__name__}.{self._name} is refused: diplo_gen.mila {self._reason}")


def refuse_press(*arguments: Any, **keywords: Any) -> NoReturn:
    raise InputError(f"diplo_gen.mila {PRESS}")


def refuse_network(*arguments: Any, **keywords: Any) -> NoReturn:
    raise InputError(f"diplo_gen.mila {NETWORK}")


def check_rule(rule: str) -> None:
    if rule in OTHER_RULES:
        raise InputError(f"the rule {rule} changes {OTHER_RULES[rule]}; diplo_gen.mila lacks it")


class Message:
    __init__ = refuse_press


class Server:
    __init__ = refuse_network


class Connection:
    __init__ = refuse_network


class NetworkGame:
    __init__ = refuse_network


connect = refuse_network
