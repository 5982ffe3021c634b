"""MILA's own tests, run from its installed package with only the import changed."""

import builtins
import contextlib
import functools
import importlib
import inspect
import io
import types
from pathlib import Path

import diplomacy
import pytest

from diplo_gen import InputError


def import_ours(name, globals=None, locals=None, fromlist=(), level=0):
    package, _, module = name.partition(".")
    if package != "diplomacy":
        return builtins.__import__(name, globals, locals, fromlist, level)
    if module.startswith("tests."):
        return their_module(module.removeprefix("tests."))
    return importlib.import_module(f"diplo_gen.mila.{module}")


@functools.cache
def their_module(name):
    module = types.ModuleType(name)
    module.__builtins__ = vars(builtins) | {"__import__": import_ours}
    path = Path(diplomacy.__file__).parent / "tests" / f"{name}.py"
    exec(compile(path.read_bytes(), path, "exec"), vars(module))
    return module


def their_tests(name):
    found = vars(their_module(name))
    for value in found.values():
        if inspect.isclass(value) and value.__module__ == name:
            found = dict(inspect.getmembers(value()))
    return {key.removeprefix("test_"): test for key, test in found.items() if key[:5] == "test_"}


def failures(name):
    errors = {}
    for case, test in their_tests(name).items():
        try:
            with contextlib.redirect_stdout(io.StringIO()):
                test()
        except Exception as error:
            errors[case] = error
    return errors


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "other_rulings"),
    [
        # In 6.B.9 a support names the wrong coast. MILA lets it count, and the DATC prefers not to.
        ("test_datc", {"6_b_9"}),
        ("test_datc_no_check", {"6_b_9"}),
        ("test_datc_no_expand", set()),
    ],
)
def test_their_datc_tests_pass_except_where_we_follow_the_datc(name, other_rulings):
    assert len(their_tests(name)) == 160
    assert failures(name).keys() == other_rulings


def test_their_tests_of_games_pass_except_that_of_the_server():
    errors = failures("test_game")
    assert (len(their_tests("test_game")), list(errors)) == (23, ["histories"])
    assert errors["histories"].name == "diplo_gen.mila.server"


def test_their_tests_of_maps_pass_or_are_refused_by_name():
    errors = failures("test_map")
    assert len(their_tests("test_map")) == 18
    assert errors.keys() == {"add_homes", "compact", "drop", "norm", "vet"}
    for method, error in errors.items():
        assert isinstance(error, InputError)
        assert f"Map.{method} is refused" in str(error)
