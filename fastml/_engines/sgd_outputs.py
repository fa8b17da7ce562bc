"""The working state of SGD: outputs in the layout of the kernels, and their plain form."""

from typing import NamedTuple

import numpy as np

from fastml._kernels.rows import Array, Matrix, is_dense
from fastml._kernels.sgd import OUTPUT, Rule, Touched
from fastml._runtime.simd import aligned_zeros, register_lanes


class Iterate(NamedTuple):
    """Where a descent stands; all that it needs to go on. Arrays have one row per output."""

    coef: Array
    intercept: Array
    n_averaged: Array | None = None
    mean_coef: Array | None = None  # of the last `n_averaged` iterates; with none, `coef`
    mean_intercept: Array | None = None
    l1_due: Array | None = None
    l1_paid: Array | None = None

    @property
    def model(self) -> tuple[Array, Array]:
        if self.mean_coef is None or self.mean_intercept is None:
            return self.coef, self.intercept
        return self.mean_coef, self.mean_intercept


def _padded(length: int, registers: int = 1) -> int:
    return length + -length % (registers * register_lanes(np.float64))


class Group:
    """The outputs that one thread trains, in arrays of their own."""

    def __init__(
        self, X: Matrix, rule: Rule, start: Iterate, span: slice, labels: Array,
        label_weights: Array,
    ) -> None:  # fmt: skip
        self.span, self._dense, self._n_features = span, is_dense(X), X.shape[1]
        count = len(labels[span])
        self._shape = (
            (count, _padded(X.shape[1], 2))
            if self._dense
            else (X.shape[1], _padded(count) if len(labels) > 1 else 1)
        )
        self.outputs = outputs = aligned_zeros((count + 1,), OUTPUT)[:count]  # owns its cache lines
        self.records = list(outputs)  # views, quicker to reach than through the array
        self.epoch_sums = outputs.view(np.float64).reshape(count, -1)[:, :3]
        self.steps = aligned_zeros((_padded(count) + 8,), np.float64)
        outputs["active"] = outputs["pace"] = outputs["scale"] = 1
        outputs["label"], outputs["label_weight"] = labels[span], label_weights[span]
        outputs["intercept"] = start.intercept[span]
        self.weights = self._laid_out(True)
        if start.coef[span].any():  # else the pages of a large model stay untouched
            coef = self._view(self.weights)
            coef[:] = start.coef[span]
            outputs["squared_norm"] = [np.dot(row, row) for row in map(np.ascontiguousarray, coef)]

        self.sums = self._laid_out(rule.average_from < np.inf)
        self.n_averaged = np.zeros(count)
        if self.sums.size and start.n_averaged is not None:
            self.n_averaged += start.n_averaged[span]
            mean_coef, mean_intercept = start.model
            self._view(self.sums)[:] = mean_coef[span] * self.n_averaged[:, None]
            outputs["intercept_sum"] = mean_intercept[span] * self.n_averaged

        self.direction = self._laid_out(True) if rule.batch_size > 1 else None
        self.l1_paid = self._laid_out(True) if rule.l1 else None
        self.touched, n_columns = None, 0 if self._dense else X.shape[1]
        if rule.l1 or rule.batch_size > 1:
            self.touched = Touched(np.zeros(n_columns + 2, np.int32), np.zeros(n_columns, np.uint8))
        if self.l1_paid is not None and start.l1_paid is not None and start.l1_due is not None:
            self._view(self.l1_paid)[:] = start.l1_paid[span]
            outputs["l1_due"] = start.l1_due[span]

    def _laid_out(self, needed: bool) -> Array:
        return aligned_zeros(self._shape, np.float64) if needed else np.empty((0, 0))

    def _view(self, array: Array) -> Array:
        """An array in the kernels' layout as outputs x features."""
        return array[:, : self._n_features] if self._dense else array.T[: len(self.outputs)]

    def l1_norms(self) -> Array:
        # Output by output, so that no sum depends on which outputs share the group.
        return self.outputs["scale"] * [np.abs(row).sum() for row in self._view(self.weights)]

    def write(self, out: Iterate) -> None:
        """Fill this group's rows of the arrays in `out`."""
        span, outputs, weights = self.span, self.outputs, self._view(self.weights)
        np.multiply(weights, outputs["scale"][:, None], out=out.coef[span])
        out.intercept[span] = outputs["intercept"]
        if out.n_averaged is not None:
            out.n_averaged[span] = count = self.n_averaged
            mean_coef, mean_intercept = out.model
            mean_coef[span], mean_intercept[span] = out.coef[span], out.intercept[span]
            for k in np.flatnonzero(count):
                summed = self._view(self.sums)[k] + outputs["scale_sum"][k] * weights[k]
                mean_coef[span][k] = summed / count[k]
                mean_intercept[span][k] = outputs["intercept_sum"][k] / count[k]
        if self.l1_paid is not None and out.l1_due is not None and out.l1_paid is not None:
            out.l1_due[span], out.l1_paid[span] = outputs["l1_due"], self._view(self.l1_paid)


def empty_iterate(n_outputs: int, n_features: int, rule: Rule, dtype: np.dtype) -> Iterate:
    """Room for `Group.write`, with the parts that `rule` needs."""
    shape = (n_outputs, n_features)
    out = Iterate(np.empty(shape, dtype), np.empty(n_outputs, dtype))
    if rule.average_from < np.inf:
        out = out._replace(
            n_averaged=np.empty(n_outputs),
            mean_coef=np.empty(shape, dtype),
            mean_intercept=np.empty(n_outputs, dtype),
        )
    return out._replace(l1_due=np.empty(n_outputs), l1_paid=np.empty(shape)) if rule.l1 else out
