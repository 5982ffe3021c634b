"""A program that was written against a released name still runs."""

import ast
import inspect

import pytest

import diplo_gen
from diplo_gen.env import parallel_env
from tests.released.commands import pinned_lines

NAMES = {name: getattr(diplo_gen, name) for name in diplo_gen.__all__}
NAMES["parallel_env"] = parallel_env


def find(expression):
    """A field without a default is no attribute of its class, and so is looked for as a field."""
    owner, _, name = expression.rpartition(".")
    if owner and name in getattr(eval(owner, NAMES), "__dataclass_fields__", ()):
        return name
    return eval(expression, NAMES)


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


@pytest.mark.parametrize("line", pinned_lines("python.txt"), ids=lambda line: line.split(" | ")[0])
def test_a_released_name_is_there_and_takes_its_arguments(line):
    expression, _, arguments = line.partition(" | ")
    found = find(expression)
    if arguments:
        assert inspect.iscoroutinefunction(found) == arguments.startswith("async ")
        check_arguments(found, arguments.removeprefix("async "))


@pytest.mark.parametrize(
    "changed",
    [
        lambda b, a, *, c=1: None,
        lambda a, b, *, c=1: None,
        lambda a, b=3, *, c=1: None,
        lambda a, b=2, *, d=1: None,
        lambda a, *, b=2, c=1: None,
        lambda a, b=2, *, c=1, d: None,
    ],
)
def test_a_change_that_would_break_a_caller_is_noticed(changed):
    check_arguments(lambda a, b=2, e=0, *, c=1, d=0: None, "(a, b=2, *, c=1)")
    with pytest.raises((AssertionError, TypeError)):
        check_arguments(changed, "(a, b=2, *, c=1)")


def test_the_errors_and_constants_are_what_they_were():
    assert issubclass(diplo_gen.InputError, ValueError)
    assert issubclass(diplo_gen.GameError, diplo_gen.RunError)
    assert issubclass(diplo_gen.RunError, RuntimeError)
    assert diplo_gen.NEW_VERSION == "new.version"
