"""NAME(key=value,…): a seat's own temperature and search budget."""

import json
from random import Random

import numpy as np
import pytest

from diplo_gen import (
    Adapter,
    Decision,
    InputError,
    VectorEnv,
    as_hparams,
    make_batch,
    make_player,
    read_games,
)
from diplo_gen.config.hparams_file import read_hparams_file
from diplo_gen.config.learner import split_settings
from diplo_gen.generator.run_spec import RunSpec
from diplo_gen.learning.training.folder import Layout
from diplo_gen.learning.training.plan import make_plan
from diplo_gen.models.inference.native_adapter import SAMPLE_ORDERS, NativeRequestBuilder
from diplo_gen.play.players.league import League
from diplo_gen.play.players.players import name_of, parse_player
from tests.commands import diplo_gen
from tests.drawing_model import drawing_model
from tests.fake_serving import simple_model
from tests.games import POWERS, play, without_ids
from tests.play.episode.outlets import play_and_resume

HEATS = (0.5, 2, 0, 1.5, 1.5, 0.5, 1.5)  # by power; the run's is 1.5
SEATS = [f"model(temperature={heat})" if heat != 1.5 else "model" for heat in HEATS]


class SaysItsTemperature:
    def get_orders(self, turn):
        return Decision([], value=turn.temperature)


class DecidesAlone:
    def __init__(self, hparams):
        pass

    def decode(self, queries, outputs):
        return [dict.fromkeys(it.powers, Decision([], value=it.temperature)) for it in queries]


OWN_DRAWS = Adapter(NativeRequestBuilder, DecidesAlone)


def play_on(fake, players, **hparams):
    hparams = {"serving": fake.address, "max_nb_years": 2, "temperature": 1.5} | hparams
    return play(players, hparams=hparams, power_assignments=POWERS)


def draws_whole_sets(fake):
    fake.signature, fake.model = SAMPLE_ORDERS, drawing_model


def test_commas_in_brackets_and_paths_do_not_split_a_list(tmp_path):
    folders = [tmp_path / it for it in ("a,b", "lr=1,w=2", "c(x=1,y=2)", "d (old)", "e(f=1)/g")]
    for folder in folders:
        folder.mkdir(parents=True)
    for settings in ("", "(temperature=0.5,search_kl=0)"):
        names = [f"search{settings}", *(f"search:{it}{settings}" for it in folders), "hold"]
        hparams = as_hparams({"players": ",".join(names), "league": "=2,".join(names[1:])})
        assert hparams.players == tuple(names)
        assert hparams.league_weights == dict.fromkeys(names[1:-1], 2) | {"hold": 1}
        assert [parse_player(name).path for name in names[1:-1]] == folders
        assert [parse_player(name).name for name in names] == names


def test_a_folder_whose_name_looks_like_settings_is_that_folder(tmp_path):
    plain, odd = tmp_path / "m", tmp_path / "m(temperature=2)"
    plain.mkdir()
    odd.mkdir()
    assert (parse_player(f"model:{odd}").path, str(parse_player(f"model:{odd}").settings)) == (
        odd,
        "",
    )
    tuned = parse_player(f"model:{plain}/(temperature=2)")
    assert (tuned.path, str(tuned.settings)) == (plain, "temperature=2")
    assert parse_player(tuned.name) == tuned


def test_a_file_takes_mappings_and_lists_that_yaml_has_cut(tmp_path):
    (tmp_path / "h.yaml").write_text(
        "players: [search(search_kl=0, temperature=2), {player: Model, Temperature: 0.50}]\n"
        "league:\n- {player: past, temperature: 0, weight: 3}\n- latest(temperature=2)\n"
        "eval_opponent: {player: search, search-depth: 2}\n"
    )
    settings, rest = split_settings(read_hparams_file(tmp_path / "h.yaml"))
    hparams = as_hparams(rest)
    names = [parse_player(name).name for name in (*hparams.players, settings.eval_opponent)]
    assert names == [
        "search(temperature=2,search_kl=0)",
        "model(temperature=0.5)",
        "search(search_depth=2)",
    ]
    assert hparams.league_weights == {"past(temperature=0)": 3, "latest(temperature=2)": 1}


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("search(sims=3)", "unknown setting 'sims'.*temperature, search_simulations, search_cand"),
        ("search:some/where(gamma=1)", "unknown setting 'gamma'"),
        ("search(32)", "is not key=value"),
        ("search(temperature=1", "one pair of brackets"),
        ("search(temperature=1,temperature=2)", "set twice"),
        ("search(search_simulations=0)", "search_simulations is '0', but should be greater"),
        ("model(temperature=nan)", "finite"),
        ("model-2(search_depth=2)", "search_depth has no effect unless the player is search"),
        ("some:Class(search_kl=0)", "search_kl has no effect"),
        ("dumbbot(temperature=1)", "temperature has no effect on a bot"),
    ],
)
def test_a_setting_that_is_unknown_or_idle_is_refused(name, message):
    with pytest.raises(InputError, match=message):
        make_player(name)


def test_orders_from_logits_have_their_own_seats_probabilities_from_one_board(fake):
    saved = play_on(fake, SEATS)
    assert [saved.kwargs[power].temperature for power in POWERS] == list(HEATS)
    assert fake.batches == [("player", 1)] * (len(saved.phases) - 1)
    batch = make_batch([saved], POWERS)
    logits, options = simple_model(batch.inputs)["logits"], batch.options()
    for row, choice in np.argwhere(batch.choice_powers >= 0):
        heat = HEATS[batch.choice_powers[row, choice]] or 1e-9
        scaled = np.where(options[row, choice], logits[row].astype(float) / heat, -np.inf)
        expected = scaled[batch.choices[row, choice]] - np.logaddexp.reduce(scaled)
        assert batch.log_probs[row, choice] == pytest.approx(expected, abs=1e-4)


def test_sets_that_a_model_draws_replay_at_each_seats_temperature(fake):
    draws_whole_sets(fake)
    saved = play_on(fake, SEATS)
    assert fake.batches == [("player", 1)] * (len(saved.phases) - 1)
    steps = make_batch([saved], POWERS).steps()
    assert steps["temperature"][0].tolist() == [2, 1.5, 0.5]
    is_drawn = (steps["weights"] * steps["is_sampled"][..., None]) > 0
    assert is_drawn[0].sum(axis=(0, 2)).tolist() == [3, 3, 0, 3, 3, 4, 3]
    replayed = drawing_model(steps)["log_probs"]
    assert replayed[is_drawn] == pytest.approx(steps["log_probs"][is_drawn], abs=1e-4)
    # A seat draws as it would if all had its temperature.
    for power, heat in zip(POWERS[:4], HEATS, strict=False):
        alike = play_on(fake, ["model"], temperature=heat, max_nb_years=1)
        assert alike.phases[0].policy[power] == saved.phases[0].policy[power]


def test_a_setting_of_every_seat_plays_as_that_hparam_does(fake):
    settings = {"temperature": 0.5, "search_simulations": 3, "search_candidates": 2}
    name = "search(temperature=0.5,search_simulations=3,search_candidates=2)"
    own, of_run = play_on(fake, [name]), play_on(fake, ["search"], **settings)
    assert set(own.players) == {name}
    assert without_ids(own).phases == without_ids(of_run).phases


def test_searches_keep_their_own_budgets_within_the_fixed_shapes(fake):
    sets_asked = set()

    def noting_model(inputs):
        sets_asked.add(inputs["temperature"].shape[1])
        return drawing_model(inputs)

    draws_whole_sets(fake)
    fake.model = noting_model
    players = ["search(temperature=0,search_candidates=3)", "search", *SEATS[2:]]
    hparams = {"search_candidates": 1, "search_simulations": 1, "max_nb_years": 1}
    phase = play_on(fake, players, fixed_shapes=True, batch_size=4, **hparams).phases[0]
    sizes = {power: len(details.order_sets) for power, details in phase.search.items()}
    assert sizes == {"AUSTRIA": 3, "ENGLAND": 1}
    best = max(phase.search["AUSTRIA"].order_sets, key=lambda entry: entry.probability)
    assert phase.policy["AUSTRIA"].tokens == best.tokens
    assert sets_asked == {3, 3 + 5}


def test_own_players_and_adapters_are_told_their_seats_temperature(fake):
    name = f"{__name__}:SaysItsTemperature"
    saved = play_on(fake, [f"{name}(temperature=0.25)", name], serving=None)
    assert saved.players[:2] == ["SaysItsTemperature(temperature=0.25)", "SaysItsTemperature"]
    assert [saved.phases[0].state_value[power] for power in POWERS[:2]] == [0.25, 1.5]
    saved = play_on(fake, SEATS, adapter=f"{__name__}:OWN_DRAWS")
    assert [saved.phases[0].state_value[power] for power in POWERS] == list(HEATS)


def test_the_learner_has_the_seats_with_the_first_players_model_and_settings(fake):
    assert play_on(fake, SEATS).learner_powers == ["AUSTRIA", "RUSSIA"]
    assert (
        len(play_on(fake, ["model(temperature=.5)", "MODEL( temperature = 0.50 )"]).learner_powers)
        == 7
    )
    assert play_on(fake, SEATS, learner_seats=2).learner_powers == ["AUSTRIA", "ENGLAND"]


def test_a_game_that_is_taken_over_keeps_every_seats_temperature(fake):
    hparams = {"serving": fake.address, "max_nb_years": 3, "temperature": 1.5}
    whole, resumed = play_and_resume(hparams | {"players": SEATS})
    assert without_ids(resumed) == without_ids(whole)


def test_a_league_seats_and_recalls_its_members_with_their_settings():
    league = "past(temperature=2),latest(search_kl=0),latest,model-1(temperature=0)"
    hparams = as_hparams({"mode": "league", "league": league})
    league = League([make_player("search(temperature=0.5)")] * 7, hparams)
    names = set()
    for seed in range(5):
        drawn = league.draw(Random(seed), hparams.league_weights, {30: 1})
        assert league.recall([*map(name_of, drawn)]) == drawn
        names.update(map(name_of, drawn))
    assert names == {
        "search(temperature=0.5)",
        "search(temperature=2)@30~1",
        "search(temperature=0.5,search_kl=0)",
        "model-1(temperature=0)",
    }
    with pytest.raises(InputError, match="search_kl has no effect"):
        League([make_player("model")] * 7, hparams)


def test_fixed_shapes_have_room_for_a_leagues_and_a_rosters_searches():
    hparams, wide = (
        as_hparams({"fixed_shapes": True, "seed": 1}),
        "search:model-2(search_candidates=20)",
    )
    for spec in (
        RunSpec("", hparams.replace(mode="league", league=wide)),
        RunSpec("", hparams, roster=(wide,)),
    ):
        assert max(shape.R for shape in spec.make_setup().shapes) == 40


def test_train_keeps_its_seats_settings_and_learns_from_one_temperature(tmp_path):
    layout, players = Layout(tmp_path, tmp_path / "models"), "model(temperature=0.5),model"
    plan = make_plan(layout, {"players": players})
    assert plan.generator_hparams().players[0] == f"model:{layout.models}(temperature=0.5)"
    assert plan.match_name(tmp_path / "3") == f"model:{tmp_path}/3(temperature=0.5)"
    with pytest.raises(InputError, match="seat 2 has another temperature"):
        make_plan(layout, {"players": players, "learner_seats": 2})
    with pytest.raises(InputError, match="nothing is explored"):
        make_plan(layout, {"players": "model(temperature=0)"})


def test_a_vector_env_takes_the_callers_temperature():
    with VectorEnv(1, players="model(temperature=0.5),dumbbot") as env:
        assert env.reset(seed=1)["temperature"].tolist() == [[0.5]]
    for players in ("model(temperature=0.5),model", "model,dumbbot(temperature=1)"):
        with pytest.raises(InputError, match="temperature"):
            VectorEnv(1, players=players)


@pytest.mark.slow
def test_the_commands_record_and_show_the_settings(tmp_path, model_folder):
    small = ("--num-games", 2, "--max-nb-years", 1, "--workers", 1, "--seed", 1)
    names = ["search:model-2(search_simulations=2,search_candidates=2)", "model-2(temperature=0)"]
    diplo_gen("run", "--players", ",".join(names), "--out", tmp_path / "run", *small)
    assert {tuple(game.players[:2]) for game in read_games(tmp_path / "run")} == {tuple(names)}
    done = diplo_gen("tournament", *names, f"{model_folder}(temperature=2)", "--json", *small)
    assert list(json.loads(done.stdout)["ratings"]) == [
        *names,
        f"model:{model_folder}/1(temperature=2)",
    ]
