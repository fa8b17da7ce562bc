"""Stochastic gradient descent on lists of numbers. Every step touches every coefficient."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

Row = Sequence[float]


def _sign(x: float) -> float:
    return (x > 0) - (x < 0)


def dot(a: Row, b: Row) -> float:
    return math.fsum(x * y for x, y in zip(a, b, strict=True))


def slope(loss: str, y: float, z: float, epsilon: float = 0.1) -> float:
    """The derivative of a loss in the score z. A class y is -1 or +1."""
    margin, residual = y * z, z - y
    match loss:
        case "hinge":
            return -y if margin <= 1 else 0
        case "perceptron":
            return -y if margin <= 0 else 0
        case "squared_hinge":
            return -2 * y * max(0, 1 - margin)
        case "modified_huber":
            return -2 * y * min(2, max(0, 1 - margin))
        case "log_loss":
            return -y * (1 - math.tanh(margin / 2)) / 2
        case "squared_error":
            return residual
        case "huber":
            return _sign(residual) * min(abs(residual), epsilon)
        case "epsilon_insensitive":
            return _sign(residual) * (abs(residual) > epsilon)
        case "squared_epsilon_insensitive":
            return 2 * _sign(residual) * max(0, abs(residual) - epsilon)
    raise ValueError(f"Unknown loss {loss!r}.")


def softmax_slopes(targets: Row, scores: Row) -> list[float]:
    """The gradient of -log softmax(scores) at the one class whose target is +1."""
    odds = [math.exp(z - max(scores)) for z in scores]
    return [odd / math.fsum(odds) - (y > 0) for odd, y in zip(odds, targets, strict=True)]


def rooms(loss: str, targets: Row, scores: Row, slopes: Row) -> list[float]:
    """How far each score may move: to its target, or to where a logistic loss's tangent is 0."""
    if loss == "softmax":
        own = scores[list(targets).index(1)]
        value = max(scores) - own + math.log(math.fsum(math.exp(z - max(scores)) for z in scores))
        return [value * abs(g) / (dot(slopes, slopes) or 1) for g in slopes]
    if loss == "log_loss":
        margins = [y * z for y, z in zip(targets, scores, strict=True)]
        values = [max(-m, 0) + math.log1p(math.exp(-abs(m))) for m in margins]
        return [value / (abs(g) or 1) for value, g in zip(values, slopes, strict=True)]
    return [abs(z - y) for y, z in zip(targets, scores, strict=True)]


def schedule(name: str, eta0: float, alpha: float, power_t: float) -> Callable[[int], float]:
    """The learning rate at step t = 1, 2, ..."""
    if name == "optimal":
        first_rate = alpha**-0.25
        return lambda t: 1 / (1 / first_rate + alpha * (t - 1))
    return lambda t: eta0 / t ** (power_t if name == "invscaling" else 0)


@dataclass
class Output:
    """One linear function, with every iterate that it has passed through."""

    coef: list[float]
    l1_paid: list[float]
    intercept: float = 0.0
    l1_due: float = 0.0
    history: list[list[float]] = field(default_factory=list)

    def pay_l1(self, amount: float, columns: Iterable[int]) -> None:
        """Tsuruoka's cumulative penalty: pull towards zero by what is still owed, never past it."""
        self.l1_due += amount
        for j in columns:
            old, sign = self.coef[j], _sign(self.coef[j])
            self.coef[j] = sign * max(0, abs(old) - (self.l1_due + sign * self.l1_paid[j]))
            self.l1_paid[j] += self.coef[j] - old

    def project(self, radius: float) -> None:
        if (norm := math.hypot(*self.coef)) > radius:
            self.coef = [w * radius / norm for w in self.coef]

    def mean(self, first_step: int) -> list[float]:
        """The coefficients and then the intercept, averaged from a step on; or else the last."""
        iterates = self.history[first_step - 1 :] or self.history[-1:]
        return [math.fsum(column) / len(iterates) for column in zip(*iterates, strict=True)]


def sgd(
    rows: Sequence[Row],
    targets: Sequence[Row],
    weights: Row,
    batches: Sequence[Sequence[int]],
    loss: str,
    rate: Callable[[int], float],
    *,
    l2: float = 0.0,
    l1: float = 0.0,
    epsilon: float = 0.1,
    intercept_rate: float = 1.0,
    max_norm: float = math.inf,
    sparse: bool = False,
) -> list[Output]:
    """One step for each batch of row numbers, from zero. `targets` has one column per output.

    A row has the same pull in a short batch as in a full one.
    With `sparse`, a coefficient pays its L1 penalty only when the batch has a value in its column.
    """
    columns, size = range(len(rows[0])), max(map(len, batches))
    outputs = [Output([0.0] * len(columns), [0.0] * len(columns)) for _ in targets[0]]
    bounded = loss in ("hinge", "perceptron", "modified_huber", "log_loss", "softmax")
    stored = [x for row in rows for x in row if x or not sparse]
    unscaled = dot(stored, stored) > 16 * len(stored)
    padding = bounded * dot(stored, stored) / len(rows) / 100
    limited = not bounded or (unscaled and len(set(weights)) == 1 and loss != "perceptron")
    for t, batch in enumerate(batches, 1):
        eta = rate(t)
        scores = [[dot(out.coef, rows[i]) + out.intercept for out in outputs] for i in batch]
        slopes = [
            softmax_slopes(targets[i], zs)
            if loss == "softmax"
            else [slope(loss, y, z, epsilon) for y, z in zip(targets[i], zs, strict=True)]
            for i, zs in zip(batch, scores, strict=True)
        ]
        free = [rooms(loss, targets[i], scores[b], slopes[b]) for b, i in enumerate(batch)]
        for k, out in enumerate(outputs):
            pulls = [-eta * weights[i] * slopes[b][k] / size for b, i in enumerate(batch)]
            step = [dot(pulls, [rows[i][j] for i in batch]) for j in columns]
            # For one row, `share` is what carries its score exactly to its target.
            gaps = [room[k] for room in free]
            reach = dot([abs(pull) for pull in pulls], gaps)
            full = dot(step, step) + (intercept_rate + padding) * math.fsum(pulls) ** 2
            share = reach / full if limited and full > reach else 1
            decay = max(0, 1 - eta * l2)
            out.coef = [decay * w + share * s for w, s in zip(out.coef, step, strict=True)]
            out.intercept += share * intercept_rate * math.fsum(pulls)
            touched = [j for j in columns if not sparse or any(rows[i][j] for i in batch)]
            out.pay_l1(eta * l1, touched if l1 else [])
            out.project(max_norm)
            out.history.append([*out.coef, out.intercept])
    return outputs
