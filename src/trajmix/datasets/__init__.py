"""Example data, in long format."""

from importlib.resources import files

import pandas as pd


def schizophrenia() -> pd.DataFrame:
    """The NIMH Schizophrenia Collaborative Study (Hedeker and Gibbons): 437 patients at weeks 0 to 6.

    `imps79` is the severity of illness from 1 to 7, `time` the week, and `drug` is 1 for an active drug and 0 for
    placebo. The file derives from the R package lme4 and is under the GPL: see NOTICE beside it.
    """
    return _read("schizophrenia.csv")


def _read(name: str) -> pd.DataFrame:
    with (files(__name__) / name).open("rb") as file:
        return pd.read_csv(file)
