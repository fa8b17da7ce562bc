"""The protocol for sharing work: a family of candidates is fitted together on each fold."""

import copy
import time
import traceback
from collections.abc import Callable, Hashable, Iterator, Mapping
from dataclasses import dataclass
from functools import wraps
from typing import Any, ClassVar, Protocol, Self

from sklearn import get_config
from sklearn.utils import get_tags

from fastml.model_selection._candidates import fingerprint, fresh
from fastml.model_selection._folds import Data, Fold, Side

Answers = Mapping[tuple[Side, str], Callable[[], Any]]
ANY_NUMBER = 2**31


def memory_bound() -> int:
    """The bytes that shared work may hold."""
    return int(get_config()["working_memory"] * 2**20)


def only_weights(fit_params: Mapping[str, Any]) -> bool:
    return fit_params.keys() <= {"sample_weight"}


class Fitted:
    """A model fitted on a fold.

    `answers` give what a method returns for one side of the fold, from shared work. `complete`
    sets those fitted attributes that the answers do not need.
    """

    def __init__(
        self, model: Any, fold: Fold, answers: Answers | None = None,
        complete: Callable[[], None] | None = None,
    ) -> None:  # fmt: skip
        self.sketch, self.fold, self._answers, self._complete = model, fold, answers or {}, complete

    @property
    def model(self) -> Any:
        if self._complete:
            self._complete()
            self._complete = None
        return self.sketch

    def answer(self, side: Side, method: str) -> Any:
        if known := self._answers.get((side, method)):
            return known()
        return getattr(self.model, method)(self.fold.X(side))

    def for_scorer(self, side: Side) -> Any:
        """The model, which knows its answers when it is asked about this side's very rows."""
        model, rows = self.model, self.fold.X(side)
        names = [name for own, name in self._answers if own == side and hasattr(model, name)]

        def shortcut(name: str) -> Callable[..., Any]:
            @wraps(method := getattr(model, name))
            def call(X: Any, *args: Any, **kwargs: Any) -> Any:
                known = X is rows and not (args or kwargs)
                return self.answer(side, name) if known else method(X, *args, **kwargs)

            return call

        if not names:
            return model
        vars(informed := copy.copy(model)).update({name: shortcut(name) for name in names})
        return informed


@dataclass
class Outcome:
    """What is kept of one candidate on one fold."""

    test: Any = None
    train: Any = None
    score_time: float = 0.0
    fit_time: float = 0.0
    model: Any = None
    error: str | None = None  # why the fit failed


class Judge(Protocol):
    raises: bool  # whether a failed fit ends the search
    shows_rows: bool  # whether the user's code gets the rows, or a model that knows their columns

    def __call__(self, fitted: Fitted, /) -> Outcome: ...


class Family:
    """Candidates, by number, that differ at most in the parameters of `varies`.

    This class fits each from nothing. A subclass overrides `fits`, and `across_folds` if some of
    its work serves every fold. No result may depend on the targets of a fold's test rows.
    """

    varies: ClassVar[tuple[str, ...]] = ()
    at_once = ANY_NUMBER  # the folds that may run side by side

    def __init__(self, models: dict[int, Any]) -> None:
        self.models = models
        self.first = next(iter(models.values()))
        self.pairwise = hasattr(self.first, "__sklearn_tags__") and bool(
            get_tags(self.first).input_tags.pairwise
        )

    @classmethod
    def key(cls, model: Any, fit_params: Mapping[str, Any]) -> Hashable | None:
        """Equal for the models of one family; None for one that must be fitted alone."""
        return fingerprint(model, cls.varies)

    def across_folds(self, data: Data) -> Self | None:
        """A copy that holds the work which serves every fold, if there is any."""
        return None

    def fits(self, fold: Fold) -> Iterator[tuple[int, Fitted]]:
        """Candidates in any order. Those left out, by choice or an error, are fitted alone."""
        for number, candidate in self.models.items():
            fold.fit(model := fresh(candidate, fold.seed))
            yield number, Fitted(model, fold)

    def adopt(self, number: int, fitted: Any, fold: Fold) -> Any:
        """A candidate with its own parameters, and the fitted state of a relative."""
        model = fresh(self.models[number], fold.seed)
        model.__dict__ = vars(fitted) | vars(model)
        return model

    def run(self, fold: Fold, judge: Judge) -> dict[int, Outcome]:
        """Fit and judge every candidate. They bear the time of fitting in equal parts."""
        outcomes: dict[int, Outcome] = {}
        fits, seconds, alone = self.fits(fold), 0.0, type(self) is Family
        while True:
            started = time.perf_counter()
            try:
                number, fitted = next(fits)
            except StopIteration:
                break
            except Exception:
                if alone and judge.raises:
                    raise
                if alone:
                    outcomes = {n: Outcome(error=traceback.format_exc()) for n in self.models}
                break
            finally:
                seconds += time.perf_counter() - started
            outcomes[number] = judge(fitted)
        for outcome in outcomes.values():
            outcome.fit_time = seconds / len(outcomes)
        for number in self.models.keys() - outcomes.keys():
            outcomes |= Family({number: self.models[number]}).run(fold, judge)
        return outcomes
