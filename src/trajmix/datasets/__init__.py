"""Example data, in long format."""

from importlib.resources import files

import pandas as pd


def schizophrenia() -> pd.DataFrame:
    """The NIMH Schizophrenia Collaborative Study (Hedeker and Gibbons): 437 patients at weeks 0 to 6.

    `imps79` is the severity of illness from 1 to 7, `time` the week, and `drug` is 1 for an active drug and 0 for
    placebo. The file derives from the R package lme4 and is under the GPL: see NOTICE beside it.
    """
    return _read("schizophrenia.csv")


def blood_pressure() -> pd.DataFrame:
    """Simulated, not real: the systolic blood pressure (`sbp`) of 1,354 people in `year` 0, 3, 6 and 10.

    It has the outline that Neely et al. give for the EPESE cohort: an exchangeable correlation of 0.36, and 89.8%
    stable, 3.4% rising and 6.8% falling (`true_class`). The curves and the spread are assumed. It is the first data set
    of `trajmix study blood-pressure`, rounded and shuffled.
    """
    return _read("blood_pressure.csv")


def _read(name: str) -> pd.DataFrame:
    with (files(__name__) / name).open("rb") as file:
        return pd.read_csv(file)
