"""The public Python names as lines of text, and whether such a line still holds."""

import ast
import importlib
import inspect

import diplo_gen
from diplo_gen import env

# These are slow to import, and may be absent.
FRAMEWORKS = {"pytorch": "torch", "jax": "jax"}


class _Names(dict):
    def __missing__(self, name):
        if name in FRAMEWORKS:
            return importlib.import_module(f"diplo_gen.{name}")
        raise KeyError(name)


NAMES = _Names({name: getattr(diplo_gen, name) for name in diplo_gen.__all__})
NAMES.update({name: getattr(env, name) for name in env.__all__})


def find(expression):
    """A field without a default is no attribute of its class, and so is looked for as a field."""
    owner, _, name = expression.rpartition(".")
    if owner and name in getattr(eval(owner, {}, NAMES), "__dataclass_fields__", ()):
        return name
    return eval(expression, {}, NAMES)


def check_arguments(function, pinned):
    """Every call that fitted the pinned arguments fits now, and means the same."""
    then = ast.parse(f"def function{pinned}: ...").body[0].args
    signature = inspect.signature(function)
    now = signature.parameters
    by_place = [*then.posonlyargs, *then.args]
    defaults = [None] * (len(by_place) - len(then.defaults)) + then.defaults + then.kw_defaults
    defaults = dict(zip((it.arg for it in by_place + then.kwonlyargs), defaults, strict=True))

    bound = signature.bind_partial(*(argument.arg for argument in by_place)).arguments
    assert all(bound[argument.arg] == argument.arg for argument in then.args)
    signature.bind_partial(**{argument.arg: None for argument in then.args + then.kwonlyargs})
    signature.bind(
        *(name for name in (it.arg for it in by_place) if defaults[name] is None),
        **{it.arg: None for it in then.kwonlyargs if defaults[it.arg] is None},
    )
    for name, default in defaults.items():
        if default is not None:
            assert ast.literal_eval(default) in (now[name].default, ...), name
    kinds = {parameter.kind for parameter in now.values()}
    assert not then.vararg or inspect.Parameter.VAR_POSITIONAL in kinds
    assert not then.kwarg or inspect.Parameter.VAR_KEYWORD in kinds


def check_name(line):
    expression, _, arguments = line.partition(" | ")
    found = find(expression)
    if arguments:
        assert inspect.iscoroutinefunction(found) == arguments.startswith("async ")
        check_arguments(found, arguments.removeprefix("async "))


def public_expressions():
    """The exported names, and the members that our own classes declare."""
    in_frameworks = [f"{module}.{name}" for module in FRAMEWORKS for name in NAMES[module].__all__]
    for name in [*NAMES, *in_frameworks]:
        yield name
        cls = find(name)
        if inspect.isclass(cls) and not hasattr(cls, "DESCRIPTOR"):
            ours = [it for it in cls.__mro__ if it.__module__.startswith("diplo_gen")]
            members = {key for it in ours for key in [*vars(it), *_fields_of(it)]}
            own = (key for key in members if not key.startswith(("_", "model_")))
            yield from (f"{name}.{key}" for key in own)


def _fields_of(cls):
    return vars(cls).get("__dataclass_fields__", ())


def describe_name(expression):
    found = find(expression)
    is_class = inspect.isclass(found)
    is_plain = is_class and not (
        issubclass(found, BaseException | str)
        or hasattr(found, "DESCRIPTOR")
        or getattr(found, "_is_protocol", False)
        or found.__module__.endswith("._core")  # It has no constructor.
    )
    if not (is_plain or inspect.isfunction(found) or inspect.ismethod(found)):
        return expression
    signature = inspect.signature(found)
    parameters = [
        it.replace(annotation=it.empty, default=_as_pinned(it.default))
        for it in signature.parameters.values()
    ]
    arguments = str(inspect.Signature(parameters)).replace("Ellipsis", "...")
    return f"{expression} | {'async ' * inspect.iscoroutinefunction(found)}{arguments}"


def _as_pinned(default):
    if default is inspect.Parameter.empty:
        return default
    try:
        return ast.literal_eval(repr(default))
    except (ValueError, SyntaxError):
        return ...
