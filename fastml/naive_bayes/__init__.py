"""Classifiers that take the features to be independent within each class."""

from fastml.naive_bayes._categorical import CategoricalNB
from fastml.naive_bayes._discrete import BernoulliNB, ComplementNB, MultinomialNB
from fastml.naive_bayes._gaussian import GaussianNB

__all__ = ["BernoulliNB", "CategoricalNB", "ComplementNB", "GaussianNB", "MultinomialNB"]
