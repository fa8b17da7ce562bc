"""The statistics of `mixture`, summed over blocks."""

import numpy as np

from fastml._engines import mixture
from fastml._engines.centres import as_centres, nearest
from fastml._engines.matrix import frozen
from fastml._engines.moments import Moments, merge
from fastml._engines.partitioned_kmeans import PartitionedKMeans
from fastml._engines.partitions import Block, Partitioned
from fastml._kernels.rows import Array


def _dense(block: Block) -> Array:
    assert isinstance(block.X, np.ndarray)
    return block.X


def _expect(block: Block, current: mixture.Mixture, reg_covar: float) -> mixture.Statistics:
    return mixture.statistics(_dense(block), current, reg_covar)


def statistics(data: Partitioned, current: mixture.Mixture, reg_covar: float) -> mixture.Statistics:
    return data.fold(_expect, mixture.merge, current._replace(covariances=np.empty(0)), reg_covar)


def _of_clusters(block: Block, centres: Array, products: bool, reg_covar: float) -> Moments:
    block.memo.clear()  # k-means is over
    labels = nearest(block.X, as_centres(block.X, centres))[0]
    return mixture.moments_of_labels(_dense(block), labels, centres, products, reg_covar)


def _of_random_shares(block: Block, seed: int, k: int, products: bool, reg_covar: float) -> Moments:
    random = np.random.RandomState([seed, block.index])
    return mixture.moments_at_random(_dense(block), k, random, products, reg_covar)


def first_moments(
    data: Partitioned, method: str, k: int, random: np.random.RandomState, products: bool,
    reg_covar: float,
) -> Moments:  # fmt: skip
    """The components' moments at the start, by one of the values of `init_params`."""
    if method == "random":
        return data.fold(_of_random_shares, merge, random.randint(2**31), k, products, reg_covar)
    rows = PartitionedKMeans(data)
    if method == "kmeans":
        centres = rows.lloyd(rows.spread_rows(k, random), max_iter=300, tol=1e-4).centres
        return data.fold(_of_clusters, merge, centres, products, reg_covar)
    spread = method == "k-means++"
    points = rows.spread_rows(k, random, polish=False) if spread else rows.random_rows(k, random)
    return mixture.moments_of_shares(frozen(points), np.eye(k), products, reg_covar)
