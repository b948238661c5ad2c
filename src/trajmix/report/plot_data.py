"""`tm.plot.data`: the numbers behind each plot, under the plot's name and with its arguments."""

from trajmix.report.fit_data import (
    attrition,
    correlation,
    individuals,
    normality,
    posteriors,
    residuals,
    starts,
    trajectories,
)
from trajmix.report.forest_data import forest
from trajmix.report.selection_data import criteria, movement, solutions

categories = trajectories

__all__ = [
    "attrition",
    "categories",
    "correlation",
    "criteria",
    "forest",
    "individuals",
    "movement",
    "normality",
    "posteriors",
    "residuals",
    "solutions",
    "starts",
    "trajectories",
]
