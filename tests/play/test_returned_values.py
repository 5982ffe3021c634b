"""What a user's class returns is taken in any ordinary type, or refused with the method's name."""

from collections import deque
from typing import ClassVar

import numpy as np
import pytest

from diplo_gen import Adapter, Decision, Evaluation, GameError, InputError, RunError
from diplo_gen.models.inference.native_adapter import NativeReplyDecoder, NativeRequestBuilder
from tests.games import play


class Mine:
    def __init__(self, answer):
        self._answer = answer

    def get_orders(self, turn):
        return self._answer

    def get_reward(self, before, after, power_name, is_terminal_state, done_reason):
        return self._answer

    def get_returns(self, rewards, state_values, last_state_value):
        return self._answer(len(rewards))


def play_with(method, answer):
    place = {"get_orders": "players", "get_reward": "reward_fn", "get_returns": "advantage_fn"}
    given = {place[method]: Mine(answer)}
    return play(**given, hparams={"max_nb_years": 1}, power_assignments="FRANCE")


@pytest.mark.parametrize(
    ("method", "answer", "cause"),
    [
        ("get_orders", None, "a list of orders, not None"),
        ("get_orders", "A PAR H", "a list of orders, not 'A PAR H'"),
        ("get_orders", {"FRANCE": ["A PAR H"]}, "a list of orders, not {"),
        ("get_orders", (["A PAR H"], 0.5), "each order as a text"),
        ("get_orders", np.array([7, 9]), "each order as a text"),
        ("get_orders", ["A PAR - ATLANTIS"], "found 'ATLANTIS'"),
        ("get_orders", Decision(["A PAR H"], [-1, -2]), "for each order: 1 or none, not 2"),
        ("get_orders", Decision(["A PAR H"], -1.0), "a list as log_probs"),
        ("get_orders", Decision(["A PAR H"], [0.5]), "above 0"),
        ("get_orders", Decision([], value=np.zeros(7)), "a number as the value"),
        ("get_orders", Decision([], draw_prob=30), "from 0 to 1"),
        ("get_reward", None, "a number as the reward of AUSTRIA, not None"),
        ("get_reward", "1", "a number as the reward"),
        ("get_reward", np.ones(7), "a number as the reward"),
        ("get_reward", 1e39, "not finite"),
        ("get_returns", lambda count: None, "a number for each reward, not None"),
        ("get_returns", lambda count: 0.5, "a number for each reward, not 0.5"),
        ("get_returns", lambda count: [0] * (count + 1), r"for each reward: \d, not \d"),
        ("get_returns", lambda count: [(0, 0)] * count, "a number as a return"),
        ("get_returns", lambda count: [None] * count, "a number as a return"),
    ],
)
def test_a_wrong_value_is_refused_with_the_name_of_the_method(method, answer, cause):
    with pytest.raises(GameError, match=rf"Mine\.{method}\b.*{cause}"):
        play_with(method, answer)


def test_arrays_and_other_collections_are_as_good_as_lists():
    decision = Decision(np.array(["A PAR - BUR"]), np.float32([-0.5]), np.array(2), np.float16(1))
    phase = play_with("get_orders", decision).phases[0]
    assert phase.orders["FRANCE"].value == ["A PAR - BUR"]
    assert (phase.policy["FRANCE"].log_probs, phase.state_value["FRANCE"]) == ([-0.5], 2)
    assert play_with("get_reward", np.int8(3)).rewards["ITALY"].value[0] == 3
    for kind in (np.array, deque, iter):
        saved = play_with("get_returns", lambda count, kind=kind: kind(range(count)))
        assert saved.returns["ITALY"].value[:2] == [0, 1]


class Spoilt(NativeRequestBuilder, NativeReplyDecoder):
    """A sound adapter, but for what `changes` does to the result of one method."""

    changes: ClassVar = {}

    def build(self, queries):
        return self.changes.get("build", dict)(super().build(queries))

    def decode(self, queries, outputs):
        return self.changes.get("decode", list)(super().decode(queries, outputs))


SPOILT = Adapter(Spoilt, Spoilt)


@pytest.mark.parametrize(
    ("method", "change", "cause"),
    [
        ("build", lambda inputs: list(inputs.values()), "a dict of arrays"),
        ("build", lambda inputs: inputs | {"extra": np.ones(1)}, "the inputs of its signature"),
        ("build", lambda inputs: inputs | {"phase": np.ones((1, 3))}, "as int32, not float64"),
        ("build", lambda inputs: inputs | {"phase": inputs["phase"][0]}, "with the shape"),
        ("decode", lambda answers: None, "an answer for each query, not None"),
        ("decode", lambda answers: answers * 2, "an answer for each query: 1, not 2"),
        ("decode", lambda answers: [tuple(answers[0])], "an Evaluation, or a dict"),
        ("decode", lambda answers: [Evaluation("high", "low")], "an Evaluation of numbers"),
        ("decode", lambda answers: [{"FRANCE": ["A PAR H"]}], "a Decision for FRANCE"),
        ("decode", lambda answers: [{"france": Decision([])}], "names such as 'FRANCE'"),
        ("decode", lambda answers: [{"FRANCE": Decision("A PAR H")}], "a list of orders"),
    ],
)
def test_an_adapters_wrong_value_is_refused_with_the_name_of_the_method(
    fake, monkeypatch, method, change, cause
):
    monkeypatch.setattr(Spoilt, "changes", {method: change})
    with pytest.raises((InputError, RunError), match=rf"Spoilt\.{method}\b.*{cause}"):
        play("model", hparams={"serving": fake.address, "adapter": f"{__name__}:SPOILT"})
