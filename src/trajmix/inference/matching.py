"""Class numbers are arbitrary, so two solutions must be lined up before they are compared."""

from trajmix.arrays import Array, Index


def best_order(agreement: Array) -> Index:
    """For each row's class, a column's class of its own, so that the total agreement (K, K or more) is greatest."""
    from scipy.optimize import linear_sum_assignment  # slow to import

    return linear_sum_assignment(agreement, maximize=True)[1]


def match_classes(reference: Array, other: Array, weights: Array | None = None) -> Index:
    """The order in which `other[:, order]` shares most subjects with `reference`. Both are memberships (n, K)."""
    return best_order((reference.T if weights is None else reference.T * weights) @ other)
