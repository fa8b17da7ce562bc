"""Hidden Markov models, with the interface of hmmlearn."""

from fastml.hmm._base import ConvergenceMonitor
from fastml.hmm._categorical import CategoricalHMM
from fastml.hmm._gaussian import GaussianHMM

__all__ = ["CategoricalHMM", "ConvergenceMonitor", "GaussianHMM"]
