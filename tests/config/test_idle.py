import pytest

from diplo_gen import HParams, InputError, as_hparams, read_games
from diplo_gen.config.idle import refuse_idle
from diplo_gen.generator.idle_settings import mention_idle_settings
from diplo_gen.generator.run_spec import RunSpec
from tests.games import play
from tests.in_process import in_process

BOTS = "--players=random", "--workers=1", "--max-nb-years=3", "--seed=1", "--record=compact"


@pytest.mark.parametrize(
    ("setting", "switch", "other"),
    [
        ({"league": "easy"}, {"mode": "league"}, "supervised"),
        ({"league_size": 2}, {"mode": "league"}, "staggered"),
        ({"league_interval": 2}, {"mode": "league"}, "self-play"),
        ({"league_decay": 0.5}, {"mode": "league"}, "self-play"),
        ({"staggered_versions": 2}, {"mode": "staggered"}, "league"),
        ({"ray_address": "local"}, {"pool": "ray"}, "local"),
        ({"nb_steps": 2}, {"advantage_fn": "NStep"}, "gae"),
        ({"search_depth": 2}, {"players": "easy,search:model-1"}, "model"),
        ({"backplay_window": 2}, {"start_strategy": "beginning,backplay"}, "uniform"),
        (
            {"backplay_growth": 0},
            {"start_strategy": "backplay"},
            [{"kind": "backplay", "growth": 1}],
        ),
        ({"backplay_centers": 2}, {"start_strategy": "backplay"}, "beginning"),
    ],
    ids=str,
)
def test_a_setting_is_refused_without_its_switch_and_named_beside_another_choice(
    setting, switch, other, caplog
):
    (key,), (switch_key,) = setting, switch
    with pytest.raises(InputError, match=f"{key} has no effect unless"):
        refuse_idle(as_hparams(setting), setting)
    refuse_idle(as_hparams(setting), setting, earlier=as_hparams(setting))
    for given, nb_lines in ((setting | switch, 0), (setting | {switch_key: other}, 1)):
        caplog.clear()
        refuse_idle(as_hparams(given), given)
        mention_idle_settings(RunSpec("", as_hparams(given | {"seed": 1})).make_setup(), "games")
        assert caplog.text.count(f"{key} has no effect unless") == nb_lines


def test_a_run_names_what_it_does_not_read_and_nothing_at_its_default(caplog):
    def said(purpose, **given):
        caplog.clear()
        hparams = as_hparams(HParams(seed=1).model_dump() | given)
        mention_idle_settings(RunSpec("", hparams).make_setup(), purpose)
        return caplog.text

    assert said("games") == said("stream", players="easy", max_disk_gb=1) == ""
    assert "max_disk_gb has no effect" in said("games", max_disk_gb=1)
    assert "temperature has no effect on bots" in said("games", players="easy", temperature=0)
    assert "serving has no effect" in said("games", players="model-1", serving="localhost:1")
    assert "agents inherit" in said("stream", search_depth=2)


@pytest.mark.slow
def test_an_expert_dataset_alone_starts_games_from_it(tmp_path):
    experts, out = tmp_path / "experts", tmp_path / "run"
    assert in_process("run", *BOTS, "--num-games=3", "--out", experts)[0] == 0
    flags = *BOTS, "--num-games=9", "--out", out, "--expert-dataset", experts
    status, _, errors = in_process("run", *flags, "--backplay-window=2")
    assert (status, "backplay_window has no effect" in errors, out.exists()) == (2, True, False)
    assert in_process("run", *flags)[0] == 0
    assert {game.start_strategy for game in read_games(out)} == {"uniform"}
    assert len({game.phases[0].name for game in read_games(out)}) > 1


def test_each_way_to_play_refuses_a_forgotten_switch(tmp_path):
    for words in (("arena", "easy", "easy"), ("starts",), ("run", "--out", tmp_path)):
        status, _, errors = in_process(*words, "--backplay-window=2")
        assert (status, "has no effect" in errors) == (2, True)
    with pytest.raises(InputError, match="mode is league"):
        play("easy", hparams={"league": "easy"})
