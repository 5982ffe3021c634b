"""A program that was written against a released name still runs."""

import pytest

import diplo_gen
from tests.released.commands import pinned_lines
from tests.released.names import FRAMEWORKS, check_arguments, check_name
from tests.released.snapshot import newest_changes, unannounced


@pytest.mark.parametrize("line", pinned_lines("python.txt"), ids=lambda line: line.split(" | ")[0])
def test_a_released_name_is_there_and_takes_its_arguments(line):
    if framework := FRAMEWORKS.get(line.partition(".")[0]):
        pytest.importorskip(framework)
    check_name(line)


def test_the_pins_are_those_of_a_release_that_the_changelog_has():
    (version,) = pinned_lines("version.txt")
    assert newest_changes(version)
    assert version == diplo_gen.__version__


def test_a_pin_may_only_go_if_the_changelog_names_it():
    gone = ["Game.tidy | (self)", "run --old VALUE", "Batch.flat"]
    assert unannounced(gone, "`--old` and `Batch.flat` are gone, and `untidy` too.") == gone[:1]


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
