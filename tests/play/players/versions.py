"""Models that cost nothing, and whose every value is their version's number."""

import shutil

from onnx import TensorProto, helper

from diplo_gen.models.inference.native_adapter import NATIVE_SIGNATURE
from tests.onnx_models import write_onnx
from tests.oracle.calculation import is_alive


def publish(base_path, *versions):
    for version in versions:
        nodes = [
            helper.make_node("Cast", ["candidates"], ["ids"], to=TensorProto.FLOAT),
            helper.make_node("Sin", ["ids"], ["logits"]),
            helper.make_node("Cast", ["builds_due"], ["due"], to=TensorProto.FLOAT),
            helper.make_node("Sub", ["due", "due"], ["zeros"]),
            helper.make_node("Constant", [], ["version"], value_float=float(version)),
            helper.make_node("Add", ["zeros", "version"], ["values"]),
        ]
        write_onnx(
            base_path / str(version), NATIVE_SIGNATURE.inputs, NATIVE_SIGNATURE.outputs, nodes
        )


def prune(base_path, *versions):
    for version in versions:
        shutil.rmtree(base_path / str(version))


def held(base_path):
    return sorted(int(child.name) for child in base_path.iterdir() if child.name.isdecimal())


def versions_by_seat(game, phases=slice(0, -1)):
    """Those that played each seat, checked against the values that came back."""
    seats = [set() for _ in game.assigned_powers]
    for phase in game.phases[phases]:
        for power, version in phase.model_versions.items():
            assert phase.state_value.get(power) == (
                version if is_alive(phase.state, power) else None
            )
            seats[list(game.assigned_powers).index(power)].add(version)
    return seats
