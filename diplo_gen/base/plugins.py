"""Users' own classes, named as `package.module:Class`."""

import pkgutil
from typing import Any, TypeVar

from diplo_gen.base.errors import InputError

T = TypeVar("T")


def load_plugin(name: str, kind: str, method: str, /, *given: Any, **arguments: Any) -> Any:
    """Makes an instance of the named class, which must have `method`."""
    constructor = find_plugin(name, kind)
    try:
        plugin = constructor(*given, **arguments)
    except TypeError as error:
        raise InputError(f"cannot make the {kind} {name!r}: {error}") from error
    return require_method(plugin, kind, method)


def find_plugin(name: str, kind: str) -> Any:
    try:
        return pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError, TypeError, SyntaxError) as error:
        raise InputError(f"cannot load the {kind} {name!r}: {error}") from error


def require_method(plugin: T, kind: str, method: str) -> T:
    if isinstance(plugin, type):
        raise InputError(f"the {kind} should be an instance of {plugin.__name__}, not the class")
    if not callable(getattr(plugin, method, None)):
        raise InputError(f"a {type(plugin).__name__} is no {kind}: it has no method {method}")
    return plugin
