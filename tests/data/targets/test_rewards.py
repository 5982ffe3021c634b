import itertools

import pytest

from diplo_gen import DoneReason, InputError, State, get_reward_fn
from diplo_gen.data.targets.rewards import SumOfSquares
from tests.engine.test_game import EIGHTEEN
from tests.games import POWERS, dipnet_games, lists, play, read_json, state_bytes


def rewards_of(reward_fn, game, power):
    states = [phase.state for phase in game.phases]
    return [
        reward_fn.get_reward(before, after, power, after is states[-1], game.done_reason)
        for before, after in itertools.pairwise(states)
    ]


def test_all_eleven_match_dipnets(reference_data):
    games = dipnet_games(reference_data)
    for name, by_reward in read_json(reference_data / "dipnet/rewards.json.gz").items():
        assert len(by_reward) == 11
        for reward, by_power in by_reward.items():
            for power, expected in by_power.items():
                found = rewards_of(get_reward_fn(reward), games[name], power)
                assert found == pytest.approx(expected, abs=1e-9), (name, reward, power)


# France takes Rome from Italy for its eighteenth centre, and Italy's army stands on Trieste.
BEFORE = State.FromString(
    state_bytes("F1910M", {}, {"FRANCE": EIGHTEEN[:-1], "ITALY": ["ROM", "NAP", "VEN"]})
)
AFTER = State.FromString(
    state_bytes("COMPLETED", {"ITALY": ["A TRI"]}, {"FRANCE": EIGHTEEN, "ITALY": ["NAP", "VEN"]})
)


@pytest.mark.parametrize(
    ("name", "going_on", "at_the_end", "thrashed"),
    [
        ("NbCentersReward", 0, 2, 0),
        ("NormNbCentersReward", 0, 2 / 18, 0),
        ("IntNormNbCentersReward", -1 / 18, -1 / 18, -1),
        ("CustomIntNbCentersReward", -2, -2, -18),
        ("CustomIntUnitReward", 0, 0, -18),
        ("PlusOneMinusOneReward", 0, 1, -1),
        ("DrawSizeReward", 0, 0, 0),
        ("ProportionalReward", 0, 0, 0),
        ("sum-of-squares", 0, 0, 0),
        ("survivor_win_reward", 0, 3.4, 0),
        ("DefaultRewardFunction", 0, 0, -9),
    ],
)
def test_the_loser_of_a_solo_gets_what_the_formula_says(name, going_on, at_the_end, thrashed):
    endings = [(False, None), (True, "game_engine"), (True, "thrashed")]
    found = [get_reward_fn(name).get_reward(BEFORE, AFTER, "ITALY", *ending) for ending in endings]
    assert found == pytest.approx([going_on, at_the_end, thrashed])


@pytest.mark.parametrize("name", ["DefaultRewardFunction", "CustomIntNbCentersReward"])
def test_recorded_rewards_are_those_of_get_reward(name):
    game = play("dumbbot", name)
    for power in POWERS:
        expected = rewards_of(get_reward_fn(name), game, power)
        assert lists(game.rewards)[power] == pytest.approx(expected)


class Doubled(SumOfSquares):
    def get_reward(self, *arguments):
        return 2 * super().get_reward(*arguments)


def test_a_subclass_with_its_own_get_reward_is_not_bypassed():
    game = play("random", f"{__name__}:Doubled")
    assert sum(own[-1] for own in lists(game.rewards).values()) == pytest.approx(68)


def test_an_unknown_name_suggests_the_nearest():
    with pytest.raises(InputError, match="did you mean 'SumOfSquares'"):
        get_reward_fn("SumOfSquare")


def test_a_reward_can_compare_the_ending_with_done_reason():
    class ForLasting:
        def get_reward(self, before, after, power, is_terminal_state, done_reason):
            return float(done_reason == DoneReason.PHASE_LIMIT)

    *earlier, last = play(reward_fn=ForLasting()).rewards["ITALY"].value
    assert (set(earlier), last) == ({0}, 1)
