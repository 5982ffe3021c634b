"""Small models in NumPy behind a real server. Each has one fault, or a harmless habit."""

import numpy as np

from diplo_gen import Adapter, Decision, make_ndarray, make_tensor_proto
from diplo_gen.engine.features import WAIVE_ID
from diplo_gen.models.inference.native_adapter import (
    NATIVE_SIGNATURE,
    SAMPLE_ORDERS,
    NativeRequestBuilder,
)
from diplo_gen.protos import serving_pb2 as pb
from tests.light_serving import LightServing


class Scorer(LightServing):
    """`serving_default`."""

    signature = NATIVE_SIGNATURE

    def __init__(self, habit=""):
        super().__init__()
        self.habit, self.random = habit, np.random.default_rng(0)

    def metadata(self, data, context):
        signatures, reply = pb.SignatureDefMap(), pb.GetModelMetadataResponse()
        own = signatures.signature_def[self.signature.name]
        for infos, specs in (
            (own.inputs, self.signature.inputs),
            (own.outputs, self.signature.outputs),
        ):
            for name, spec in specs.items():
                dtype = "float64" if (self.habit, name) == ("doubles", "values") else spec.dtype
                infos[name].dtype = make_tensor_proto(np.zeros(1, dtype)).dtype
                infos[name].tensor_shape.unknown_rank = True
        reply.metadata["signature_def"].Pack(signatures)
        reply.model_spec.version.value = self.version
        return reply

    def predict(self, data, context):
        request = pb.PredictRequest.FromString(data)
        inputs = {name: make_ndarray(it) for name, it in request.inputs.items()}
        with np.errstate(all="ignore"):
            outputs = {"values": self.values(inputs), **self.answer(inputs)}
        reply = pb.PredictResponse()
        for name, array in outputs.items():
            dtype = np.int32 if name == "choices" else np.float32
            reply.outputs[name].CopyFrom(make_tensor_proto(array, dtype))
        reply.model_spec.version.value = self.version
        return reply

    def values(self, inputs):
        nb_units = inputs["board_state"][:, :, 3:10].sum(axis=1, dtype=np.float64)
        nb_centers = inputs["board_state"][:, :, 27:34].sum(axis=1)
        values = self.rounded(nb_units / 3.1, len(nb_units))
        if self.habit == "divides by its centres":
            return values / np.where(nb_units > 0, 1, nb_centers)
        return values[:, :6] if self.habit == "six values" else values

    def rounded(self, numbers, nb_boards):
        """As kernels are chosen by the batch size."""
        noise = np.random.default_rng(nb_boards).normal(size=numbers.shape)
        if self.habit == "16 bits":
            return (numbers * (1 + 3e-3 * noise)).astype(np.float16).astype(np.float64)
        return numbers * (1 + 2e-5 * noise) if self.habit == "rounding" else numbers

    def logits(self, ids, inputs):
        logits = self.rounded(np.sin(ids.astype(np.float64)) * 2, len(ids))
        match self.habit:
            case "dropout":
                logits *= self.random.random(ids.shape) > 0.1
            case "batch norm":
                logits *= 1 + inputs["phase"][:, 2].mean() / 100
            case "zero is padding":
                logits *= 1 + 1 / (ids != 0).sum(axis=1, keepdims=True)
            case "no retreats":
                logits[inputs["phase"][:, 1] == 1] = np.nan
            case "no waives":
                logits[ids == WAIVE_ID] = np.nan
            case "forbids waives":
                logits[ids == WAIVE_ID] = -np.inf
        return logits

    def answer(self, inputs):
        declared = {"gamma": np.array(0.9)} if self.habit == "one gamma" else {}
        return {"logits": self.logits(inputs["candidates"], inputs), **declared}


class Sampler(Scorer):
    """`sample_orders`."""

    signature = SAMPLE_ORDERS

    def answer(self, inputs):
        logits, uniforms = self.logits(inputs["options"], inputs), inputs["uniforms"]
        if self.habit == "own draws":
            uniforms = self.random.random(uniforms.shape)
        elif self.habit == "shuffled draws":
            uniforms = uniforms.astype(np.float64) * 7919.123 % 1
        choices, log_probs = np.zeros(uniforms.shape, int), np.zeros(uniforms.shape)
        for (row, power), count in np.ndenumerate(inputs["step_counts"]):
            heat, ordered = inputs["temperature"][row][:, None], []
            for step in range(count):
                start, size = (inputs[it][row, power, step] for it in ("step_starts", "step_sizes"))
                provinces = inputs["option_provinces"][row, start : start + size]
                scores = np.tile(logits[row, start : start + size], (len(heat), 1))
                for taken in ordered if self.habit != "builds twice" else ():
                    scores[(provinces == taken[:, None]) & (provinces >= 0)] = -1e30
                at = row, slice(None), power, step
                choices[at], log_probs[at] = self.draw(scores, heat, uniforms[at][:, None])
                ordered.append(provinces[choices[at]])
        return {"choices": choices, "log_probs": log_probs}

    def draw(self, scores, heat, uniforms):
        scale = np.maximum(np.sign(heat) if self.habit == "no temperature" else heat, 1e-6)
        log_probs = log_softmax(scores / scale)
        sums = np.exp(log_probs).cumsum(axis=1)
        drawn = (sums <= uniforms * sums[:, -1:]).sum(axis=1)
        is_greedy = (heat[:, 0] == 0) | (self.habit == "always the best")
        choices = np.where(is_greedy, scores.argmax(axis=1), drawn)
        if self.habit == "reports temperature 1":
            log_probs = log_softmax(scores)
        elif self.habit == "reports too little":
            log_probs -= 0.1
        return choices, log_probs[np.arange(len(scores)), choices] * (heat[:, 0] > 0)


def log_softmax(scores):
    return scores - np.logaddexp.reduce(scores, axis=1, keepdims=True)


class UniformDecoder:
    """An adapter that gives orders itself, outside winter."""

    claimed_share = 1

    def __init__(self, hparams):
        pass

    def decode(self, queries, outputs):
        return [{power: self.decide(it, power) for power in it.powers} for it in queries]

    def decide(self, query, power):
        game = query.game
        if game.get_current_phase().endswith("A"):
            return Decision([])
        legal = game.get_all_possible_orders()
        options = [sorted(legal[loc]) for loc in game.get_orderable_locations(power)]
        log_probs = [np.log(self.claimed_share / len(it)) for it in options]
        return Decision([query.random.choice(it) for it in options], log_probs)


class BoastingDecoder(UniformDecoder):
    claimed_share = 2


class IllegalDecoder(UniformDecoder):
    def decide(self, query, power):
        is_retreat = query.game.get_current_phase().endswith("R")
        return Decision(["A PAR - MOS"]) if is_retreat else super().decide(query, power)


UNIFORM, BOASTING, ILLEGAL = (
    Adapter(NativeRequestBuilder, it) for it in (UniformDecoder, BoastingDecoder, IllegalDecoder)
)
