"""Draws by weight in logarithmic time."""

import numpy as np
from numpy.typing import ArrayLike, NDArray


class SumTree:
    """Node n is the sum of nodes 2n and 2n + 1, worked out anew at each change, so nothing
    drifts."""

    def __init__(self, weights: NDArray[np.float64], room: int) -> None:
        self.room = 1 << max(1, room - 1).bit_length()
        self._nodes = np.zeros(2 * self.room)
        self.weights = self._nodes[self.room :]
        self.weights[: len(weights)] = weights
        size = self.room
        while size := size // 2:
            self._nodes[size : 2 * size] = (
                self._nodes[2 * size : 4 * size].reshape(-1, 2).sum(axis=1)
            )

    def set(self, places: NDArray[np.int64], weights: ArrayLike) -> None:
        nodes = places + self.room
        self._nodes[nodes] = weights
        while len(nodes) and nodes[0] > 1:
            nodes = nodes // 2
            self._nodes[nodes] = self._nodes[2 * nodes] + self._nodes[2 * nodes + 1]

    def draw(
        self, first: int, count: int, random: np.random.Generator
    ) -> tuple[NDArray[np.int64], NDArray[np.float64]] | None:
        """Places from `first` on, and the probability of each. None if they have no weight."""
        # Subtracting what comes before would lose small weights beside large ones.
        roots, node = [first + self.room], first + self.room
        while node > 1:
            roots += [node + 1] if node % 2 == 0 else []
            node //= 2
        if not (total := self._nodes[roots].sum()):
            return None
        nodes = random.choice(roots, count, p=self._nodes[roots] / total)
        while (is_inner := nodes < self.room).any():
            inner = nodes[is_inner]
            goes_right = random.random(len(inner)) < self._nodes[2 * inner + 1] / self._nodes[inner]
            nodes[is_inner] = 2 * inner + goes_right
        return nodes - self.room, self._nodes[nodes] / total
