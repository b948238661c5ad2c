"""Latent classes of trajectories in longitudinal data.

Names are imported on first use, so that `trajmix --help` does not load the numerical stack.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from trajmix.errors import TrajmixError as TrajmixError

if TYPE_CHECKING:
    from trajmix import datasets as datasets
    from trajmix import families as families
    from trajmix import study as study
    from trajmix.data.codes import declare as declare
    from trajmix.data.read import read as read
    from trajmix.data.wide import to_long as to_long
    from trajmix.estimator import TrajectoryMixture as TrajectoryMixture
    from trajmix.model.constructors import cpmm as cpmm
    from trajmix.model.constructors import gmm as gmm
    from trajmix.model.constructors import lca as lca
    from trajmix.model.constructors import lcta as lcta
    from trajmix.model.dual import DualTrajectory as DualTrajectory
    from trajmix.model.fit import Fit as Fit
    from trajmix.model.imputation import fit_imputed as fit_imputed
    from trajmix.model.model import Model as Model
    from trajmix.model.multi import MultiTrajectory as MultiTrajectory
    from trajmix.model.saving import load as load
    from trajmix.report import plot as plot
    from trajmix.report.document import report as report
    from trajmix.selection.lrt import bootstrap_test as bootstrap_test
    from trajmix.selection.lrt import lmr_test as lmr_test
    from trajmix.selection.null import null_data as null_data
    from trajmix.selection.orders import search_orders as search_orders
    from trajmix.selection.realness import class_doubts as class_doubts
    from trajmix.selection.select import select as select
    from trajmix.selection.selection import Selection as Selection
    from trajmix.selection.stability import stability as stability
    from trajmix.study.population import Population as Population

__version__ = "0.1.0"

_MODULES = {
    "datasets": "datasets",
    "families": "families",
    "study": "study",
    "plot": "report.plot",
    "report": "report",
}
_OBJECTS = {
    "Selection": "selection.selection",
    "search_orders": "selection.orders",
    "select": "selection.select",
    "DualTrajectory": "model.dual",
    "Fit": "model.fit",
    "Model": "model.model",
    "MultiTrajectory": "model.multi",
    "Population": "study.population",
    "cpmm": "model.constructors",
    "declare": "data.codes",
    "fit_imputed": "model.imputation",
    "load": "model.saving",
    "TrajectoryMixture": "estimator",
    "gmm": "model.constructors",
    "lca": "model.constructors",
    "lcta": "model.constructors",
    "read": "data.read",
    "to_long": "data.wide",
    "bootstrap_test": "selection.lrt",
    "lmr_test": "selection.lrt",
    "null_data": "selection.null",
    "class_doubts": "selection.realness",
    "stability": "selection.stability",
}
__all__ = ["TrajmixError", *_MODULES, *_OBJECTS]


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return import_module(f"trajmix.{_MODULES[name]}")
    if name in _OBJECTS:
        return getattr(import_module(f"trajmix.{_OBJECTS[name]}"), name)
    raise AttributeError(f"module 'trajmix' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
