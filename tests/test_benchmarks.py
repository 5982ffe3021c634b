import importlib
import itertools
import pkgutil

import pytest

import benchmarks
from benchmarks import costs, free_model, pages, pipelines, rows
from benchmarks.costs import Cost, Group, Row


def test_the_benchmarks_import_only_what_exists():
    names = [module.name for module in pkgutil.iter_modules(benchmarks.__path__)]
    assert len([importlib.import_module(f"benchmarks.{name}") for name in names]) > 10


def test_each_rows_peer_comes_before_it_in_its_group_and_is_selected_with_it():
    for group in rows.GROUPS:
        for place, row in enumerate(group.rows):
            assert row.peer in ["", *(earlier.title for earlier in group.rows[:place])]
    (group,) = rows.select("TWO THREADS")
    assert [row.title.partition(", ")[2] for row in group.rows] == ["one thread", "two threads"]


def test_the_pages_get_pooled_ratios_between_their_markers(tmp_path, monkeypatch):
    monkeypatch.setattr(costs, "time_loop", lambda play: Cost(100, 1))
    one = itertools.cycle([Cost(1000, 1, 1, 3_000_000), Cost(5000, 2, 2, 2_000_000)])
    group = Group(
        [
            Row("one", one.__next__, is_headline=True),
            Row("two", lambda: Cost(900, 1, 0.25), "one", by_the_clock=True),
            Row("three", lambda: Cost(123_456, 1, 1), "one"),
        ]
    )
    pages.require_markers()
    for name in ("PAGE", "README"):
        (tmp_path / name).write_bytes(getattr(pages, name).read_bytes())
        monkeypatch.setattr(pages, name, tmp_path / name)
    title, *_, last_line = pages.PAGE.read_text().splitlines()
    for conditions in ("Yesterday.", "Today."):
        pages.write(conditions, costs.measure(group, 2))
    lines = pages.PAGE.read_text().splitlines()
    assert (lines[0], lines[-1], "Today." in lines) == (title, last_line, True)
    assert "Yesterday." not in lines
    first = lines.index("| one | 2,000 | 20 |  | 3 |")
    assert lines[first + 1 : first + 4] == [
        "| two | 900 | 9.0 | 1.80 times the row above, by the clock |  |",
        "| three | 123,000 | 1,235 | 61.73 times (one) |  |",
        "",
    ]
    assert "|---|--:|\n| one | 20 |\n\n" in pages.README.read_text()


@pytest.mark.slow
def test_the_free_model_plays_whole_games_through_sample_orders():
    with free_model.served("sample_orders", is_kserve=True) as flag:
        cost = pipelines.run(4, flag, "--workers=1")
    assert cost.nb_phases > 4 * 70
