from typing import Any

from numpy.typing import NDArray

class Grower:
    def __init__(
        self, points: NDArray[Any], order: NDArray[Any], spare: NDArray[Any], leaf_size: int
    ) -> None: ...
    def split(self, start: int, stop: int) -> tuple[int, int]:
        """Divide one range; return the feature, negative for a leaf, and where the right begins."""

    def grow(self, start: int, stop: int, nodes: NDArray[Any]) -> tuple[int, int]:
        """Write a whole subtree, of up to twice as many nodes as points; return count and depth."""

    def bound(self, nodes: NDArray[Any], boxes: NDArray[Any]) -> None:
        """Write the lowest and highest corner of each node of a subtree."""
