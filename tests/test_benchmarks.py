import importlib
import pkgutil

import pytest

import benchmarks
from benchmarks import pipelines


def test_the_benchmarks_import_only_what_exists():
    names = [it.name for it in pkgutil.iter_modules(benchmarks.__path__)]
    assert len([importlib.import_module(f"benchmarks.{name}") for name in names]) > 10


@pytest.mark.slow
def test_the_free_model_plays_whole_games_through_sample_orders():
    cost, _ = pipelines.run_free_model(4, "--workers=1", signature="sample_orders")
    assert cost.nb_phases > 4 * 70
