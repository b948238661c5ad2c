"""The classification tables of a fit, labelled by class."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from trajmix.inference.classification import Classification

if TYPE_CHECKING:
    from trajmix.model.fit import Fit


@dataclass(frozen=True, eq=False, repr=False)
class ClassificationTables:
    """How cleanly subjects fall into classes.

    Attributes:
        table: By class: its proportion, the number of people assigned to it, their average posterior probability
            (appa) and the odds of correct classification (occ).
        average_posterior: The probability of each latent class (column) among those assigned to a class (row).
        probabilities: The probability of each assignment (column) for members of a latent class (row).
        logits: The logarithms of `probabilities`, against the last column.
        entropy: From 0 to 1, where every subject's class is certain.
    """

    table: pd.DataFrame
    average_posterior: pd.DataFrame
    probabilities: pd.DataFrame
    logits: pd.DataFrame
    entropy: float

    def __repr__(self) -> str:
        frames = {
            f"Entropy {self.entropy:.3f}": self.table,
            "Average posterior probabilities": self.average_posterior,
            "Classification probabilities": self.probabilities,
        }
        return "\n\n".join(f"{title}\n{frame.round(3).to_string()}" for title, frame in frames.items())


def classification_tables(fit: "Fit") -> ClassificationTables:
    found, latent = Classification(fit.probabilities, fit.sample.problem.weights_or_ones[0]), fit.mixture.index
    assigned, people = latent.rename("assigned"), np.bincount(found.modal, fit.sample.copies, fit.classes)
    columns = {"proportion": fit.proportions, "assigned": people.astype(int), "appa": found.appa, "occ": found.occ}
    return ClassificationTables(
        pd.DataFrame(columns, latent),
        pd.DataFrame(found.average_posterior, assigned, latent),
        pd.DataFrame(found.probabilities, latent, assigned),
        pd.DataFrame(found.logits, latent, assigned),
        fit.entropy,
    )
