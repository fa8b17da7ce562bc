"""What all plots share. Users' names are drawn as they are, never read as mathematics."""

from collections.abc import Sequence
from typing import Any

import matplotlib.pyplot as plt
from matplotlib.axes import Axes

from fastml.tree._description import printable

LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False}


def axes_or_new(ax: Axes | None, size: tuple[float, float] | None = None) -> Axes:
    return plt.subplots(figsize=size, layout="constrained")[1] if ax is None else ax


def name_axes(ax: Axes, x: Any, y: Any) -> None:
    ax.set_xlabel(printable(x), **LITERAL)
    ax.set_ylabel(printable(y), **LITERAL)


def add_legend(ax: Axes, artists: Sequence[Any] = (), **placement: Any) -> None:
    """A legend of all that is labelled. `artists` are listed even if named with an underscore."""
    handles = list(dict.fromkeys([*ax.get_legend_handles_labels()[0], *artists]))
    legend = ax.legend(handles, [" "] * len(handles), fontsize="small", **placement)
    for text, handle in zip(legend.get_texts(), handles, strict=True):
        text.set(text=printable(handle.get_label()), **LITERAL)
