"""The players, rewards and starts that the oracle's games are drawn from."""

import numpy as np

from diplo_gen import Decision, make_ndarray, make_tensor_proto
from diplo_gen.protos import serving_pb2 as pb
from tests.games import state_bytes
from tests.light_serving import LightServing
from tests.play.own_players import OwnRandom

# Austria has nothing from the start, Italy goes out in the first winter, and England has no unit.
CRUMBLING = state_bytes(
    "F1901M",
    {"FRANCE": ["A ROM", "A PAR"], "GERMANY": ["A MUN"], "ITALY": ["F WES"], "TURKEY": ["A CON"]},
    {
        "ENGLAND": ["BEL"],
        "FRANCE": ["PAR", "MAR"],
        "GERMANY": ["MUN"],
        "ITALY": ["ROM"],
        "TURKEY": ["CON"],
    },
)
_SEVENTEEN = "ANK BEL BER BRE BUD BUL CON DEN EDI GRE HOL KIE LON LVP MAR MOS MUN".split()
NEARLY_WON = state_bytes(
    "F1902M",
    {"FRANCE": ["A SPA", "A POR", "A SER", "A WAR"], "ITALY": ["A ROM"]},
    {"FRANCE": _SEVENTEEN, "ITALY": ["ROM", "NAP"], "RUSSIA": ["WAR"]},
)


class Hopeful(OwnRandom):
    """It gives values, but is only asked when it has something to order."""

    name = "hopeful"

    def get_orders(self, turn):
        orders = super().get_orders(turn)
        return Decision(orders, [-1.0] * len(orders), value=turn.random.uniform(-2, 2))


class PaysForUnits:
    name = "nb_centers_reward"  # A name proves nothing.

    def get_reward(self, before, after, power, is_last, reason):
        return len(after.units[power].value) / 10 - is_last


class OneStep:
    gamma = 0.8

    def get_returns(self, rewards, state_values, last_state_value):
        following = [*state_values[1:], last_state_value]
        return [own + self.gamma * later for own, later in zip(rewards, following, strict=True)]


class DeclaringModel(LightServing):
    """Each version answers a few requests, and declares the next of `declarations` in turn."""

    REQUESTS_A_VERSION = 4

    def begin(self, declarations):
        self.declarations, self.nb_batches, self.version = declarations, 0, 1

    def declared_by(self, version):
        return self.declarations[(version - 1) % len(self.declarations)]

    def predict(self, data, context):
        inputs = pb.PredictRequest.FromString(data).inputs
        candidates, board = (make_ndarray(inputs[it]) for it in ("candidates", "board_state"))
        self.version = version = 1 + self.nb_batches // self.REQUESTS_A_VERSION
        self.nb_batches += 1
        units = board[:, :, 3:10].sum(axis=1)
        outputs = {
            "logits": np.float32(candidates % 5),
            "values": np.float32(np.sin(units + np.arange(7)) + 2 + version / 8),
            "digest": np.full(len(board), -version),
        }
        for name, number in self.declared_by(version).items():
            outputs[name] = np.full(len(board), number, np.int32 if "id" in name else np.float32)
        reply = pb.PredictResponse(outputs={k: make_tensor_proto(v) for k, v in outputs.items()})
        reply.model_spec.version.value = version
        return reply
