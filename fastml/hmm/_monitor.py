"""When Baum-Welch stops."""

import math
import sys
from dataclasses import dataclass, field


@dataclass
class ConvergenceMonitor:
    """The course of a fit.

    Parameters
    ----------
    tol : float
        The least gain in log-likelihood that is worth another iteration.
    n_iter : int
        The most iterations.
    verbose : bool
        Print each report to standard error.
    history : list of float, optional
        The log-likelihood before each update so far.
    iter : int, default=0
        How many those are.
    """

    tol: float
    n_iter: int
    verbose: bool
    history: list[float] = field(default_factory=list)
    iter: int = 0

    def report(self, log_prob: float) -> None:
        """Record the log-likelihood of one more iteration."""
        if self.verbose:
            gain = log_prob - self.history[-1] if self.history else math.nan
            print(f"{self.iter + 1:10d} {log_prob:16.8f} {gain:+16.8f}", file=sys.stderr)
        self.history.append(log_prob)
        self.iter += 1

    @property
    def converged(self) -> bool:
        """As in hmmlearn, this is also true once `n_iter` iterations have been used up."""
        stalled = self.iter > 1 and self.history[-1] - self.history[-2] < self.tol
        return stalled or self.iter == self.n_iter
