import pytest

from diplo_gen.data.store.run_reader import RunReader
from diplo_gen.watch.analysis.health import ON_ITS_OWN, Effort, Health
from tests.games import play
from tests.watch.web.folders import battle, copy_of, store

UNHURRIED = ON_ITS_OWN._replace(burst_seconds=1000)


def test_supports_and_void_orders_are_counted(tmp_path):
    health = Health(RunReader(store(tmp_path, [battle()])), UNHURRIED).figures()
    shares = [health[f"{name}_share"] for name in ("support", "support_success", "void_order")]
    assert shares == pytest.approx([3 / 9, 1 / 3, 1 / 9])
    assert (health["endings"], health["mean_phases"]) == ({"unfinished": 1}, 1)
    assert health["powers"]["RUSSIA"] == {"mean_centers": 4, "solo_share": 0, "survival_share": 1}
    assert health["opening_variety"] is None


def test_variety_is_the_chance_that_two_games_open_differently(tmp_path):
    holding, moving = (play(bot, hparams={"max_nb_years": 1}) for bot in ("hold", "random"))
    games = [copy_of(game, id=str(n)) for n, game in enumerate([holding] * 3 + [moving])]
    opening = Health(RunReader(store(tmp_path, games)), UNHURRIED).figures()["openings"]["RUSSIA"]
    assert (opening["variety"], opening["distinct"], opening["commonest_share"]) == (0.5, 2, 0.75)
    assert opening["commonest"] == "no orders"


def test_it_follows_the_latest_games(tmp_path):
    health = Health(RunReader(store(tmp_path, [])), UNHURRIED._replace(nb_games=3))
    assert health.figures()["games"] == 0
    for reason in ("phase_limit", "thrashed"):
        store(tmp_path, [copy_of(battle(), id=f"{reason}{n}", done_reason=reason) for n in (1, 2)])
        figures = health.figures()
    assert (figures["endings"], figures["sampled_games"]) == ({"thrashed": 2, "year limit": 1}, 4)


def test_once_its_cpu_time_is_spent_asking_again_parses_no_more_games(tmp_path):
    store(tmp_path, [copy_of(battle(), id=str(n)) for n in range(20)])
    health = Health(RunReader(tmp_path), Effort(1000, cpu_share=0, burst_seconds=1e-9))
    assert [health.figures()["sampled_games"] for _ in range(50)] == [1] * 50
