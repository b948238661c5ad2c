"""The precision matrix of every pattern of missed waves, from that of the complete schedule."""

import numpy as np

from trajmix.arrays import Array, Mask
from trajmix.engine.linear import inverse, log_determinant


class MissingPatterns:
    """Dropping one wave is a rank-one update of the precision, so patterns are arranged as a tree of such drops."""

    def __init__(self, seen: Mask) -> None:
        missed = [frozenset(np.flatnonzero(~row).tolist()) for row in seen]
        nodes, dropped = {frozenset[int](), *missed}, {}
        by_depth: list[list[frozenset[int]]] = [[] for _ in range(max(map(len, nodes)) + 1)]
        for node in sorted(nodes, key=sorted):
            by_depth[len(node)].append(node)
        for depth in range(len(by_depth) - 1, 0, -1):
            for node in by_depth[depth]:
                dropped[node] = next((wave for wave in sorted(node) if node - {wave} in nodes), min(node))
                if (parent := node - {dropped[node]}) not in nodes:
                    nodes.add(parent)
                    by_depth[depth - 1].append(parent)
        number = {node: index for index, node in enumerate(node for level in by_depth for node in level)}
        self.size = len(number)
        self._wanted = np.array([number[node] for node in missed])
        self._levels = [
            np.array([(number[node - {dropped[node]}], dropped[node]) for node in level]).T for level in by_depth[1:]
        ]

    def invert(self, covariance: Array) -> tuple[Array, Array]:
        """Precisions (patterns, ..., r, r), zero at missed waves, and log-determinants of the covariances."""
        if not self._levels and len(self._wanted) == 1:
            return inverse(covariance)[None], log_determinant(covariance)[None]
        precision, log_size = np.empty((self.size, *covariance.shape)), np.empty((self.size, *covariance.shape[:-2]))
        precision[0], log_size[0] = inverse(covariance), log_determinant(covariance)
        done = 1
        for parent, wave in self._levels:
            level = slice(done, done := done + len(parent))
            column, pivot = precision[parent, ..., wave, :], precision[parent, ..., wave, wave]
            update = np.einsum("...a,...b->...ab", column, column / pivot[..., None])
            np.subtract(precision[parent], update, out=precision[level])
            log_size[level] = log_size[parent] + np.log(pivot)
        return precision[self._wanted], log_size[self._wanted]
