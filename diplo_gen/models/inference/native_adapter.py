"""Our two signatures, and the halves of an adapter for `serving_default`, to go with a user's."""

from collections.abc import Sequence

from diplo_gen.base.errors import InputError
from diplo_gen.config.hparams import HParams
from diplo_gen.engine.features import model_inputs
from diplo_gen.models.inference.interfaces import (
    Evaluation,
    Query,
    Signature,
    Tensors,
    TensorSpec,
)

BOARD_INPUTS = {
    "board_state": TensorSpec("uint8", (None, 81, 35)),
    "prev_orders_state": TensorSpec("uint8", (None, 81, 40)),
    "phase": TensorSpec("int32", (None, 3)),
    "builds_due": TensorSpec("int32", (None, 7)),
}
_VALUES = TensorSpec("float32", (None, 7))

NATIVE_SIGNATURE = Signature(
    "serving_default",
    inputs={
        **BOARD_INPUTS,
        "candidates": TensorSpec("int32", (None, None)),
        "candidate_counts": TensorSpec("int32", (None,)),
    },
    outputs={"logits": TensorSpec("float32", (None, None)), "values": _VALUES},
)
SAMPLE_ORDERS = Signature(
    "sample_orders",
    inputs={
        **BOARD_INPUTS,
        "options": TensorSpec("int16", (None, None)),
        "option_provinces": TensorSpec("int8", (None, None)),
        "step_counts": TensorSpec("int32", (None, 7)),
        "step_starts": TensorSpec("int16", (None, 7, None)),
        "step_sizes": TensorSpec("int16", (None, 7, None)),
        "temperature": TensorSpec("float32", (None, None)),
        "uniforms": TensorSpec("float32", (None, None, 7, None)),
    },
    outputs={
        "choices": TensorSpec("int32", (None, None, 7, None)),
        "log_probs": TensorSpec("float32", (None, None, 7, None)),
        "values": _VALUES,
    },
)


def refuse_dipnet_settings(hparams: HParams) -> None:
    for key in ("noise", "dropout_rate", "use_beam"):
        if getattr(hparams, key):
            raise InputError(
                f"hparam {key} is set, but the native signature cannot honour it: leave it "
                "out, or for a model of DipNet's set adapter to dipnet"
            )


class NativeRequestBuilder:
    signature = NATIVE_SIGNATURE

    def __init__(self, hparams: HParams) -> None:
        refuse_dipnet_settings(hparams)

    def build(self, queries: Sequence[Query]) -> Tensors:
        return model_inputs([query.game for query in queries])


class NativeReplyDecoder:
    def __init__(self, hparams: HParams) -> None:
        pass

    def decode(self, queries: Sequence[Query], outputs: Tensors) -> list[Evaluation]:
        return list(map(Evaluation, outputs["logits"], outputs["values"]))
