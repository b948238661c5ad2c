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
        """Precisions (..., patterns, r, r), zero at missed waves, and log-determinants of the covariances."""
        complete, complete_size = inverse(covariance), log_determinant(covariance)
        if not self._levels and len(self._wanted) == 1:
            return complete[..., None, :, :], complete_size[..., None]
        waves, batch = covariance.shape[-1], complete_size.size
        precision, log_size = np.empty((self.size, waves, waves, batch)), np.empty((self.size, batch))
        precision[0], log_size[0] = complete.reshape(batch, waves, waves).T, complete_size.ravel()
        done = 1
        for parent, wave in self._levels:  # the batch is the last axis, so that each step is one long loop
            level = slice(done, done := done + len(parent))
            column, pivot = precision[parent, wave], precision[parent, wave, wave]
            np.subtract(
                precision[parent], column[:, None] * (column / pivot[:, None])[:, :, None], out=precision[level]
            )
            log_size[level] = log_size[parent] + np.log(pivot)
        wanted = np.ascontiguousarray(precision[self._wanted].reshape(-1, batch).T)
        shape = (*complete_size.shape, len(self._wanted))
        return wanted.reshape(*shape, waves, waves), log_size[self._wanted].T.reshape(shape)
