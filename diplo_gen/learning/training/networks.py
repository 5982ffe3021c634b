"""Which network a training run has, and where its first weights come from."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import tensorflow as tf

from diplo_gen.base.errors import InputError
from diplo_gen.base.plugins import find_plugin
from diplo_gen.learning.training.plan import Plan
from diplo_gen.models.network.decoder import is_joint
from diplo_gen.models.network.export import read_network, read_variables
from diplo_gen.models.network.inheritance import inherit
from diplo_gen.models.network.network import JointNetwork, Network, is_ours

JOINT, INDEPENDENT = "joint", "independent"
_BUNDLED = {JOINT: JointNetwork, INDEPENDENT: Network}
_SIZES = "width", "blocks", "outlook_blocks"


def make_network(description: Mapping[str, Any], seed: int) -> Any:
    """`description` has the `network`, and those of its sizes that are known."""
    name = description["network"]
    sizes = {key: description[key] for key in _SIZES if description.get(key)}
    try:
        network = (_BUNDLED.get(name) or find_plugin(name, "network"))(seed=seed, **sizes)
    except TypeError as error:
        raise InputError(f"cannot make the network {name!r}: {error}") from error
    if not (isinstance(network, tf.Module) and (is_joint(network) or callable(network))):
        raise InputError(
            f"the network {name!r} should be a tf.Module with __call__, or with encode and score"
        )
    if not network.trainable_variables:
        raise InputError(f"the network {name!r} should make its variables in __init__")
    if not hasattr(network, "temperature"):
        network.temperature = tf.Variable(1.0, trainable=False)
    return network


def start_network(
    plan: Plan, source: Path | None, keeps_kind: bool = False
) -> tuple[Any, dict[str, Any]]:
    """A new one and its description, with the weights of the version folder `source`, if any.

    The joint network can start from the independent one, and either from a smaller one.
    """
    settings, seed = plan.settings, plan.hparams.seed or 0
    description = settings.model_dump(include=set(_SIZES))
    description["network"] = settings.network or JOINT
    if source is None or description["network"] not in _BUNDLED:
        network = make_network(description, seed)
        if source:
            read_variables(network, source)
        return network, description | _sizes_of(network)

    earlier = read_network(source)
    if keeps_kind and not settings.network:
        description["network"] = JOINT if is_joint(earlier) else INDEPENDENT
    for key, size in _sizes_of(earlier).items():
        description[key] = size if description[key] is None else description[key]
        if description[key] < size:
            raise InputError(
                f"{source} has {key} {size}, and cannot shrink to {description[key]}; "
                f"leave {key} out"
            )
    network = make_network(description, seed)
    inherit(network, earlier)
    return network, description


def _sizes_of(network: Any) -> dict[str, int]:
    return {key: getattr(network, key) for key in _SIZES} if is_ours(network) else {}
