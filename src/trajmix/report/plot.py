"""`tm.plot`. Each plot takes a result and, optionally, matplotlib axes, and returns its axes.

`tm.plot.data` has a function of the same name for the plotted numbers.
"""

from trajmix.report import plot_data as data
from trajmix.report.check_plots import attrition, correlation, normality, posteriors, residuals, starts
from trajmix.report.curve_plots import categories, individuals, trajectories
from trajmix.report.forest_plots import forest
from trajmix.report.selection_plots import criteria, movement, solutions
from trajmix.report.study_plots import planning, study_enumeration
from trajmix.report.style import save

__all__ = [
    "attrition",
    "categories",
    "correlation",
    "criteria",
    "data",
    "forest",
    "individuals",
    "movement",
    "normality",
    "planning",
    "posteriors",
    "residuals",
    "save",
    "solutions",
    "starts",
    "study_enumeration",
    "trajectories",
]
