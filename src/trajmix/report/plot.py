"""`tm.plot`. Each plot takes a result and, optionally, matplotlib axes, and returns its axes.

`tm.plot.data` has a function of the same name for the plotted numbers.
"""

from trajmix.report import plot_data as data
from trajmix.report.check_plots import attrition, normality, posteriors, residuals, starts
from trajmix.report.curve_plots import categories, individuals, trajectories
from trajmix.report.study_plots import planning, study_enumeration
from trajmix.report.style import save

__all__ = [
    "attrition",
    "categories",
    "data",
    "individuals",
    "normality",
    "planning",
    "posteriors",
    "residuals",
    "save",
    "starts",
    "study_enumeration",
    "trajectories",
]
