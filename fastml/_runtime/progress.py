"""Progress bars that cost nothing until a fit turns out to be long."""

import sys
import threading
import time
from contextvars import ContextVar
from typing import Any, Self

from fastml._runtime.config import get_config
from fastml._runtime.pool import checkpoint

DELAY_SECONDS = 2.0
_REDRAW_SECONDS = 0.1

_outermost: ContextVar["Progress | None"] = ContextVar("outermost", default=None)


class Progress:
    """A context for one long loop. Of nested loops only the outermost is drawn."""

    def __init__(self, label: str, total: float | None = None, unit: str = "it") -> None:
        self._label, self._total, self._unit = label, total, unit
        self._done: float = 0
        self._figures: dict[str, float] = {}
        self._bar: Any = None
        self._lock = threading.Lock()

    def __enter__(self) -> Self:
        self._started = time.time()
        self._next_draw = self._started + DELAY_SECONDS
        self._drawn = _outermost.get() or self
        self._token = _outermost.set(self._drawn)  # last, since Ctrl-C may leave it set
        return self

    def __exit__(self, *_: object) -> None:
        _outermost.reset(self._token)
        if self._bar is not None:
            self._bar.close()

    def advance(self, steps: float = 1, **figures: float) -> None:
        """Count finished steps, from any thread, and show `figures` beside the bar."""
        checkpoint()
        with self._lock:
            self._done += steps
            self._figures = figures
        if time.time() >= self._drawn._next_draw:
            self._drawn._draw()

    def _draw(self) -> None:
        with self._lock:
            self._next_draw = time.time() + _REDRAW_SECONDS
            if not get_config()["progress"]:
                return
            if self._bar is None:
                from tqdm.auto import tqdm

                # None means "terminals only", and a notebook's stream is not one.
                disable = False if "ipykernel" in sys.modules else None
                self._bar = tqdm(
                    desc=self._label, total=self._total, unit=self._unit, leave=False,
                    disable=disable,
                )  # fmt: skip
                self._bar.start_t = self._started
            self._bar.n = self._done
            self._bar.set_postfix(self._figures)
