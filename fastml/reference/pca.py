"""Principal components, from the singular value decomposition of the centred data."""

import numpy as np

from fastml.reference.moments import Array


def principal_components(X: Array) -> tuple[Array, Array]:
    """The components as rows, each with its largest entry positive, and their variances."""
    _, singular, components = np.linalg.svd(X - X.mean(axis=0), full_matrices=False)
    signed = [row * np.sign(max(row, key=abs)) for row in components]
    return np.array(signed), singular**2 / (len(X) - 1)
