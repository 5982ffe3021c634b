"""Starts a bundled network from an earlier one, which may be narrower or have fewer blocks."""

import numpy as np
from numpy.typing import NDArray

from diplo_gen.models.kernel.geography import NB_LOCS
from diplo_gen.models.network.network import Network

# A ReLU that is given exactly 0 has no gradient, so a new block starts small and not at 0.
_NEW_BLOCK_SCALE = 0.001
# How many groups of `width` channels lie side by side along an axis, where it is more than one.
_GROUPS = {("locs", 0): NB_LOCS, ("roles", 0): 3, ("summary", 0): 2, ("link_roles", 0): 2}
# The axis along which each matrix reads channels, where it is not the first.
_READING_AXIS = {"scores": 1}
_READ_NO_CHANNELS = ("planes", "scalars", "kinds", "link_kinds")


def inherit(network: Network, earlier: Network) -> None:
    """It then answers as `earlier` does, or very nearly if it has more blocks.

    New channels keep their random weights, but no old channel or output reads them yet.
    """
    for name, variable in network.weights.items():
        weights = variable.numpy()
        if name in earlier.weights:
            old = earlier.weights[name].numpy()
            places = [
                _old_places(size, _GROUPS.get((name, axis), 1), earlier.width, network.width)
                for axis, size in enumerate(old.shape)
            ]
            if old.ndim == 2 and not name.startswith(_READ_NO_CHANNELS):
                axis = _READING_AXIS.get(name, 0)
                np.moveaxis(weights, axis, 0)[:, places[1 - axis]] = 0
            weights[np.ix_(*places)] = old
        elif name.partition("_")[2].isdigit():
            weights *= _NEW_BLOCK_SCALE
        variable.assign(weights)
    network.temperature.assign(earlier.temperature)


def _old_places(size: int, nb_groups: int, old_width: int, width: int) -> NDArray[np.int64]:
    """Each group but the first moves along by the new channels of the groups before it."""
    places: NDArray[np.int64] = np.arange(size)
    if nb_groups > 1:
        places += np.minimum(places // old_width, nb_groups) * (width - old_width)
    return places
