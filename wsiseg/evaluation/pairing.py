"""Pairing true and found centres one to one."""

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components, min_weight_full_bipartite_matching
from scipy.spatial import KDTree

Indices = NDArray[np.int64]

RADIUS_UM = 3.0
# Distances are counted in these many steps of the radius, as whole numbers add up without error.
STEPS = 1_000_000
# The solver's time grows with the square of its problem, so it is given about this many candidate pairs at once.
BATCH = 1000


def pair(true: NDArray[np.float64], found: NDArray[np.float64], radius: float = RADIUS_UM) -> tuple[Indices, Indices]:
    """(true indices, found indices): as many pairs within `radius` as can be, and of such pairings the shortest.

    Only centres that are linked by a chain of candidate pairs can affect each other, so chains are solved apart.
    """
    near = KDTree(true).sparse_distance_matrix(KDTree(found), radius, output_type="ndarray")
    rows, columns, size = near["i"], near["j"], len(true) + len(found)
    links = csr_array((np.ones(len(near), bool), (rows, len(true) + columns)), shape=(size, size))
    chains = connected_components(links, directed=False)[1][rows]
    is_alone = np.bincount(chains)[chains] == 1
    pairs = [(rows[is_alone], columns[is_alone])]

    contested = np.flatnonzero(~is_alone)
    contested = contested[np.argsort(chains[contested], kind="stable")]
    chain_starts = np.searchsorted(chains[contested], chains[contested][BATCH::BATCH])
    for batch in np.split(contested, np.unique(chain_starts)):
        if len(batch):
            pairs.append(_solve(rows[batch], columns[batch], 1 + np.rint(near["v"][batch] / radius * STEPS)))
    true_indices, found_indices = np.concatenate(pairs, axis=1)
    return true_indices, found_indices


def _solve(rows: Indices, columns: Indices, costs: NDArray[np.float64]) -> tuple[Indices, Indices]:
    """Each row also gets a column of its own, for staying single, which costs more than any pairing can save."""
    (true, rows), (found, columns) = (np.unique(each, return_inverse=True) for each in (rows, columns))
    singles = np.arange(len(true))
    costs = np.r_[costs, np.full(len(true), (STEPS + 2.0) * len(true))]
    graph = csr_array((costs, (np.r_[rows, singles], np.r_[columns, len(found) + singles])))
    rows, columns = min_weight_full_bipartite_matching(graph)
    is_pair = columns < len(found)
    return true[rows[is_pair]], found[columns[is_pair]]
