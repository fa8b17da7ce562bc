from typing import Any

from numpy.typing import NDArray

Array = NDArray[Any]

class Grower:
    def __init__(
        self,
        table: Any,
        plan: Any,
        min_curvature: float,
        max_leaves: int,
        n_histograms: int,
        n_shares: int,
    ) -> None: ...
    def assist(self, share: int) -> bool: ...
    def set_dismissed(self, dismissed: bool) -> None: ...
    def plant(
        self,
        gradients: Array,
        curvatures: Array,
        gradient_mass: float,
        curvature_mass: float,
        seed: int,
    ) -> None: ...
    def grow(self) -> bool: ...
    def export(self, shrinkage: float) -> tuple[Any, ...]: ...
    def rows_by_leaf(self) -> Array: ...
    def add_outputs(self, outputs: Array, scores: Array) -> None: ...
