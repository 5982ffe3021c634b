import asyncio
import zlib
from types import SimpleNamespace

import numpy as np
import pytest

from diplo_gen import (
    Decision,
    GameError,
    InputError,
    SavedGame,
    board_state,
    generate_trajectory,
    get_advantage_fn,
    get_reward_fn,
    make_player,
    order_vocabulary,
)
from tests.engine.test_game import EIGHTEEN
from tests.games import (
    POWERS,
    dipnet_games,
    lists,
    play,
    position_of,
    replay,
    state_bytes,
    state_dict,
    tidy,
    without_ids,
)
from tests.play.own_players import OwnRandom, Throws


def test_a_record_is_what_the_engine_played():
    saved = play(["dumbbot", "random"], hparams={"max_nb_years": 6})
    assert (saved.done_reason, saved.phases[-1].name) == ("phase_limit", "S1907M")
    assert list(saved.players) == ["dumbbot"] + ["random"] * 6
    for phase, game in replay(saved):
        state = game.get_state()
        assert lists(phase.possible_orders) == game.get_all_possible_orders()
        assert tidy(lists(phase.state.influence)) == tidy(state["influence"])
        assert (phase.state.game_id, phase.state.zobrist_hash) == (saved.id, state["zobrist_hash"])
        assert not phase.state_value
        twin = game.__copy__()
        for power, orders in lists(phase.orders).items():
            twin.set_orders(power, orders)
        assert lists(phase.results) == twin.process().results


@pytest.mark.parametrize("name", ["monte_carlo", "n_step", "gae", "v_trace"])
def test_without_values_every_estimator_gives_the_discounted_rewards(name):
    estimator = get_advantage_fn(name, nb_steps=3, penalty_per_phase=0.1)
    saved = play("random", get_reward_fn("DefaultRewardFunction"), estimator)
    assert dict(saved.phases[-1].state_value) == dict.fromkeys(POWERS, 0)
    for power in POWERS:
        rewards = np.array(saved.rewards[power].value) - 0.1
        tails = (rewards[start:] for start in range(len(rewards)))
        expected = [own @ 0.99 ** np.arange(len(own)) for own in tails]
        assert list(saved.returns[power].value) == pytest.approx(expected, abs=1e-5)


def test_a_users_own_reward_and_estimator_are_called():
    class Terminal:
        def get_reward(self, before, after, power, is_terminal, done_reason):
            return len(done_reason) if is_terminal else len(after.units[power].value)

    class Negated:
        def get_returns(self, rewards, values, last):
            return [-reward for reward in rewards]

    saved = play("hold", Terminal(), Negated(), {"max_nb_years": 1})
    assert saved.reward_fn == "Terminal"
    assert lists(saved.rewards)["RUSSIA"] == [4, len("phase_limit")]
    assert lists(saved.returns)["RUSSIA"] == [-4, -len("phase_limit")]


def test_the_three_formats_hold_one_game():
    expected = without_ids(play())
    assert without_ids(SavedGame.FromString(play(output_format="bytes"))) == expected
    assert (
        without_ids(SavedGame.FromString(zlib.decompress(play(output_format="zlib")))) == expected
    )


@pytest.mark.parametrize("players", ["dumbbot", OwnRandom()])
def test_the_seed_and_the_game_number_decide_the_game_but_not_its_id(players):
    game, again = play(players), play(players)
    assert game.id != again.id
    assert without_ids(game) == without_ids(again)
    for other in (play(players, hparams={"seed": 2}), play(players, game_number=1)):
        assert other.phases[0].orders != game.phases[0].orders


def test_without_a_seed_each_game_differs_and_records_its_own():
    game, other = (play(hparams={"seed": None}) for _ in range(2))
    assert game.seed != other.seed
    assert without_ids(play(hparams={"seed": game.seed})) == without_ids(game)


def test_powers_go_to_the_seats_asked_for():
    assert play(power_assignments=POWERS[::-1]).assigned_powers == POWERS[::-1]
    saved = play(["random", "hold"], power_assignments="turkey")
    assert saved.assigned_powers[0] == "TURKEY"
    assert list(tidy(lists(saved.phases[0].orders))) == ["TURKEY"]
    firsts = {play("hold", game_number=number).assigned_powers[0] for number in range(60)}
    assert firsts == set(POWERS)


def test_player_seeds_are_set_only_when_asked_for_and_reach_the_player():
    seen = {}

    class Watcher:
        def get_orders(self, turn):
            seen[turn.power_name] = turn.player_seed
            return []

    saved = play(Watcher(), set_player_seed=True)
    assert seen == {power: saved.kwargs[power].player_seed for power in POWERS}
    assert len(set(seen.values())) == 7
    assert {settings.player_seed for settings in play().kwargs.values()} == {0}


def test_a_start_from_any_phase_has_the_same_legal_orders():
    saved = play("dumbbot", hparams={"max_nb_years": 10})
    assert {phase.name[-1] for phase in saved.phases} == set("MRA")
    for phase in saved.phases[:-1]:
        start = phase.state.SerializeToString()
        first = play(hparams={"max_nb_years": 10}, initial_state_bytes=start).phases[0]
        assert first.possible_orders == phase.possible_orders


def test_a_start_that_dipnet_wrote_is_played_from(reference_data):
    start = (
        reference_data / "dipnet/games/05_dumbbot_random_midgame_start.initial_state.pb"
    ).read_bytes()
    theirs = dipnet_games(reference_data)["05_dumbbot_random_midgame_start"]
    ours = play(hparams={"max_nb_years": 18}, initial_state_bytes=start)
    assert tidy(lists(ours.phases[0].possible_orders)) == tidy(
        lists(theirs.phases[0].possible_orders)
    )
    assert ours.phases[-1].name == theirs.phases[-1].name


def test_a_power_with_centres_and_no_units_builds_again():
    start = state_bytes("F1901M", {"FRANCE": ["A PAR"]}, {"FRANCE": ["PAR"], "ITALY": ["ROM"]})
    assert play("easy", initial_state_bytes=start).phases[1].orders["ITALY"].value


def test_a_solo_ends_the_game():
    start = state_bytes(
        "F1901M", {"FRANCE": ["A ROM"]}, {"FRANCE": EIGHTEEN[:-1], "ITALY": ["NAP"]}
    )
    saved = play("hold", "SumOfSquares", initial_state_bytes=start)
    assert (saved.done_reason, saved.phases[-1].name) == ("game_engine", "COMPLETED")
    assert (lists(saved.rewards)["FRANCE"], lists(saved.rewards)["ITALY"]) == ([34], [0])


def test_a_position_that_recurs_ends_the_game_as_thrashed():
    saved = play("hold", hparams={"nb_thrashing_states": 3})
    assert (saved.done_reason, len(saved.phases)) == ("thrashed", 4)
    assert lists(saved.rewards)["FRANCE"] == [0, 0, -9]


def test_dipnets_thrashed_game_ends_at_the_same_phase(reference_data):
    theirs = dipnet_games(reference_data)["06_dumbbot_thrashed"]
    orders = {phase.name: lists(phase.orders) for phase in theirs.phases}

    class Repeats:
        def get_orders(self, turn):
            return orders[turn.game.get_current_phase()][turn.power_name]

    ours = play(Repeats(), hparams={"nb_thrashing_states": 3, "max_nb_years": 35})
    assert ours.done_reason == "thrashed"
    assert position_of(state_dict(ours.phases[-1].state)) == position_of(
        state_dict(theirs.phases[-1].state)
    )


def test_draws_come_by_unanimous_vote_at_dipnets_rate():
    hparams = {"auto_draw": True, "max_nb_years": 15, "record": "compact"}
    games = [play("hold", hparams=hparams, game_number=number) for number in range(500)]
    drawn = [game for game in games if game.done_reason == "auto_draw"]
    # Two phases a year, each with a third of the year's chance. The ten years' add up to 0.356.
    assert len(drawn) / 500 == pytest.approx(0.21, abs=0.06)
    for game in drawn:
        assert game.phases[-2].name[1:5] >= "1906"
        assert all(game.phases[-2].policy[power].draw_action for power in POWERS)


def test_the_draw_is_forced_in_the_fiftieth_year():
    start = state_bytes("S1949M", {"FRANCE": ["A PAR"]}, {"FRANCE": ["PAR"]})
    saved = play("hold", hparams={"auto_draw": True, "max_nb_years": 99}, initial_state_bytes=start)
    assert (saved.done_reason, saved.phases[-2].name) == ("auto_draw", "S1950M")


def test_orders_are_recorded_as_executed_with_the_players_own_beside_them():
    written = ["paris - burgundy", "A MAR - MUN", "F BRE H"]

    class Sloppy:
        async def get_orders(self, turn):
            await asyncio.sleep(0)
            return Decision(written, log_probs=[-1, -2, -3], value=0.5)

    phase = play([Sloppy(), "hold"], power_assignments="FRANCE").phases[0]
    assert lists(phase.orders)["FRANCE"] == ["A PAR - BUR", "F BRE H"]
    assert lists(phase.sampled_orders) == {"FRANCE": written}
    policy = phase.policy["FRANCE"]
    assert [order_vocabulary()[token] for token in policy.tokens] == [
        "A PAR - BUR",
        "<PAD>",
        "F BRE H",
    ]
    assert (list(policy.log_probs), phase.state_value["FRANCE"]) == ([-1, -2, -3], 0.5)


def test_surplus_builds_and_waives_are_not_among_the_executed_orders():
    class Greedy:
        def get_orders(self, turn):
            return ["WAIVE", "A ROM B", "F NAP B"]

    start = state_bytes("W1901A", {"ITALY": ["A APU"]}, {"ITALY": ["ROM", "NAP"]})
    phase = play([Greedy(), "hold"], power_assignments="ITALY", initial_state_bytes=start).phases[0]
    assert lists(phase.orders)["ITALY"] == ["A ROM B"]
    assert lists(phase.sampled_orders)["ITALY"] == ["WAIVE", "A ROM B", "F NAP B"]


def test_a_player_sees_no_other_powers_orders_and_cannot_change_the_game():
    class Meddler:
        def get_orders(self, turn):
            assert not any(turn.game.get_orders().values())
            turn.game.play_out("random", last_year=1903)
            return ["A PAR H"] if turn.power_name == "FRANCE" else []

    assert (
        position_of(state_dict(play(Meddler()).phases[-1].state))[1:]
        == position_of(state_dict(play("hold").phases[0].state))[1:]
    )


def test_an_environment_sets_the_start_changes_positions_and_ends_the_game():
    class Plague:
        def __init__(self, hparams):
            self.seen = []

        def reset(self, game):
            game.set_state(game.get_state() | {"name": "S1903M"})

        async def step(self, game, orders):
            self.seen.append(orders)
            state = game.get_state()
            game.set_state(state | {"units": state["units"] | {"RUSSIA": []}})
            return "plague" if len(self.seen) == 2 else None

    saved = play("easy", "NbCentersReward", env_constructor=Plague)
    assert (saved.phases[0].name, len(saved.phases), saved.done_reason) == ("S1903M", 3, "plague")
    assert not saved.phases[1].state.units["RUSSIA"].value
    assert lists(saved.rewards)["RUSSIA"][-1] > 0


def test_an_environment_may_end_the_game_with_true_but_not_with_a_number():
    def answering(*answers):
        left = iter(answers)
        return lambda hparams: SimpleNamespace(reset=lambda game: None, step=lambda *_: next(left))

    saved = play("easy", env_constructor=answering(False, np.False_, np.True_))
    assert (len(saved.phases), saved.done_reason) == (4, "environment")
    with pytest.raises((GameError, InputError), match="step should return"):
        play("easy", env_constructor=answering(1.5))


def test_a_compact_record_keeps_all_that_cannot_be_recomputed():
    full, compact = (play("dumbbot", hparams={"record": kind}) for kind in ("full", "compact"))
    assert compact.is_compact
    assert compact.ByteSize() < full.ByteSize() / 5
    assert (compact.rewards, compact.returns) == (full.rewards, full.returns)
    for short, long in zip(compact.phases, full.phases, strict=True):
        assert (short.orders, short.results) == (long.orders, long.results)
        assert board_state(short.state).ravel().tolist() == long.state.board_state


def test_a_two_player_game_records_only_its_own_powers():
    saved = play(["dumbbot", "easy"], "SumOfSquares", hparams={"map": "standard_france_austria"})
    for powers in (
        saved.assigned_powers,
        saved.rewards,
        saved.phases[-1].state_value,
        saved.kwargs,
    ):
        assert sorted(powers) == ["AUSTRIA", "FRANCE"]
    assert sum(own[-1] for own in lists(saved.rewards).values()) == pytest.approx(34)


def test_an_exception_is_reported_with_its_seed_and_phase():
    with pytest.raises(GameError, match="seed 1, game 5, phase F1902M: KeyError") as caught:
        play(Throws(), game_number=5)
    assert isinstance(caught.value.__cause__, KeyError)


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"output_format": "json"}, "output_format"),
        ({"players": ["random"] * 3}, "3 players"),
        ({"players": "randon"}, "did you mean 'random'"),
        ({"players": "no.such:Player"}, "no.such:Player"),
        ({"players": OwnRandom}, "not the class"),
        ({"power_assignments": "PRUSSIA"}, "PRUSSIA"),
        ({"power_assignments": ["FRANCE"] * 7}, "each of the map's powers once"),
        ({"initial_state_bytes": b"\xff"}, "not a State"),
        ({"initial_state_bytes": state_bytes("S1905M", {}, {})}, "S1905M.*max_nb_years 4"),
        ({"initial_state_bytes": state_bytes("COMPLETED", {}, {})}, "completed"),
        ({"initial_state_bytes": state_bytes("S1901R", {"ITALY": ["*A ROM"]}, {})}, "retreats"),
    ],
)
def test_bad_arguments_are_named(options, named):
    with pytest.raises(InputError, match=named):
        play(**options)


def test_it_needs_no_hparams():
    saved = asyncio.run(
        generate_trajectory([make_player("hold")] * 7, None, None, output_format="bytes")
    )
    assert SavedGame.FromString(saved).phases[-1].name == "S1936M"
