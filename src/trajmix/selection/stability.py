"""Would another sample have given the same classes? Refits to resampled subjects, compared with the original."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from trajmix.arguments import require_count
from trajmix.data.frames import counted
from trajmix.engine.search import Effort
from trajmix.errors import TrajmixError
from trajmix.model.fit import Fit
from trajmix.model.resampling import MAX_DRAWS, resampled_fits

FRESH_STARTS = Effort(starts=20, finished=5)  # a refit that only began at the estimate would flatter it
STABLE, DISSOLVED = 0.75, 0.5  # Jaccard similarities, after Hennig


@dataclass(frozen=True, eq=False, repr=False)
class Stability:
    """Each refit classifies the original subjects, and its classes are matched to the original's.

    Attributes:
        table: By class: the mean Jaccard similarity of its members in the fit and in a refit, the share of refits in
            which it dissolved (a similarity of 0.5 or less), its proportion, and the middle 95% of the refits'.
        agreement: The mean share of subjects who keep their class.
        subjects: By id, the share of refits in which the subject keeps their class.
        draws: How many resamples were drawn.
        failures: How many gave no proper solution. They are left out of the figures.
    """

    table: pd.DataFrame
    agreement: float
    subjects: pd.Series
    draws: int
    failures: int

    @property
    def message(self) -> str:
        jaccard = self.table["jaccard"]
        sentences = [f"Over {counted(self.draws, 'resample')}, {self.agreement:.0%} of subjects keep their class."]
        sentences += [
            f"Class {label} is unstable: its members overlap with a refit's by {value:.2f} on average (Jaccard)."
            for label, value in jaccard[jaccard < STABLE].items()
        ] or [f"Every class recurs (Jaccard similarity {jaccard.min():.2f} or more), as an artefact can too."]
        if self.failures:
            sentences.append(f"{counted(self.failures, 'resample')} gave no proper solution with this many classes.")
        return " ".join(sentences)

    def __repr__(self) -> str:
        return f"{self.message}\n\n{self.table.round(3).to_string()}"


def stability(
    fit: Fit, *, draws: int = 100, seed: int = 0, n_jobs: int | None = None, scheduler: str | None = None
) -> Stability:
    """Refit to `draws` resamples of the subjects, or of the clusters, each time from fresh starts.

    The result does not depend on `n_jobs`, the most cores to use, or on `scheduler`, the address of a Dask scheduler.
    """
    require_count("draws", draws, 1, MAX_DRAWS)
    require_count("seed", seed, 0)
    if fit.classes == 1:
        raise TrajmixError("A single class is the same in every resample. Stability needs a fit with two or more.")
    found = resampled_fits(fit, draws, seed, FRESH_STARTS, n_jobs=n_jobs, scheduler=scheduler)
    if not found.ok.any():
        raise TrajmixError(f"No resample gave a proper solution with {fit.classes} classes. Use fewer classes.")
    problem, original = fit.sample.problem, fit.probabilities.argmax(axis=1)
    weights, kept, jaccard, shares = problem.weights_or_ones[0], np.zeros(problem.subjects), [], []
    for theta in found.theta[found.ok]:
        posterior = replace(fit.mixture, theta=theta).posterior(problem)
        modal = posterior.argmax(axis=1)
        same = modal == original
        both, before, after = (
            np.bincount(classes, counts, fit.classes)
            for classes, counts in [(modal, weights * same), (original, weights), (modal, weights)]
        )
        jaccard.append(both / (before + after - both).clip(1e-300))
        shares.append(weights @ posterior / weights.sum())
        kept += same / found.ok.sum()
    lower, upper = np.quantile(shares, [0.025, 0.975], axis=0)
    columns = {"jaccard": np.mean(jaccard, axis=0), "dissolved": (np.array(jaccard) <= DISSOLVED).mean(axis=0)}
    table = pd.DataFrame({**columns, "proportion": fit.proportions, "lower": lower, "upper": upper}, fit.mixture.index)
    subjects = fit.sample.panel.shown(kept[:, None].clip(max=1), pd.Index(["kept"]))["kept"]
    return Stability(table, float(np.average(kept, weights=weights)), subjects, draws, int((~found.ok).sum()))
