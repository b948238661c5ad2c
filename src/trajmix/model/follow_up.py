"""The methods of `Fit` for what follows the classes. Each imports its module when called, as those build on `Fit`."""

from collections.abc import Hashable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, cast

import pandas as pd
from numpy.typing import ArrayLike

from trajmix.data.write import PathLike

if TYPE_CHECKING:
    from trajmix.model.baseline import Baseline
    from trajmix.model.bootstrap import Bootstrap
    from trajmix.model.contrasts import Contrasts
    from trajmix.model.distal import Distal
    from trajmix.model.fit import Fit
    from trajmix.model.predictors import Predictors


class FollowUp:
    @property
    def _fit(self) -> "Fit":
        return cast("Fit", self)

    def predictors(
        self,
        formula: str,
        data: object,
        *,
        method: str = "ml",
        reference: Hashable | None = None,
        se: str = "corrected",
        level: float = 0.95,
    ) -> "Predictors":
        """Odds ratios of class membership, without moving the classes.

        Args:
            formula: Terms that do not change within a subject, such as "sex + age".
            data: Long data, or one row a subject, with the fit's ids.
            method: "ml" for the ML three-step estimator, or "two_step".
            reference: The class against which odds are taken.
            se: "corrected" includes the uncertainty of the classes' own parameters; "mplus" leaves it out.
            level: Of the intervals.
        """
        from trajmix.model.predictors import predictors

        return predictors(self._fit, formula, data, method=method, reference=reference, se=se, level=level)

    def distal(
        self,
        outcome: str,
        data: object,
        *,
        kind: str | None = None,
        adjust: str | None = None,
        event: str | None = None,
        times: ArrayLike | None = None,
        exposure: str | None = None,
        method: str | None = None,
        se: str = "corrected",
        level: float = 0.95,
    ) -> "Distal":
        """A later outcome by class, corrected for errors of assignment.

        Args:
            outcome: A column that does not change within a subject, or a transform of one such as "log(cost)".
            data: Long data, or one row a subject, with the fit's ids.
            kind: "continuous", "binary", "categorical", "count" or "time_to_event". By default text is categorical,
                two values are binary, and other numbers are continuous.
            adjust: Covariates, such as "age + sex".
            event: For a time to an event, the column that is 1 for the event and 0 for censoring.
            times: At which to report survival. By default, the median time.
            exposure: For a count, the column of time at risk.
            method: "bch", "ml", "two_step" or "du3step". By default ML for categories, and BCH otherwise.
            se: As for `predictors`.
            level: Of the intervals.
        """
        from trajmix.model.distal import distal

        settings: dict[str, Any] = {"event": event, "times": times, "exposure": exposure, "se": se, "level": level}
        return distal(self._fit, outcome, data, kind=kind, adjust=adjust, method=method, **settings)

    def baseline(self, variables: str | Sequence[str], data: object, *, method: str = "bch") -> "Baseline":
        """The subjects' characteristics by class. method="modal" describes the assigned classes as they are."""
        from trajmix.model.baseline import baseline

        return baseline(self._fit, variables, data, method=method)

    def forecast(
        self,
        data: object = None,
        times: ArrayLike | None = None,
        covariates: Mapping[str, Any] | None = None,
        *,
        level: float = 0.95,
        by_class: bool = False,
        ongoing: bool = False,
    ) -> pd.DataFrame:
        """Each subject's expected outcome given their visits, from `lower` to `upper`.

        For a normal or log-normal outcome, a measurement lies from `prediction_lower` to `prediction_upper`.

        Args:
            data: By default the fit's own. Every row is predicted, so add rows without an outcome to forecast them.
            times: Predict every subject at these instead, with the covariates of their nearest row.
            covariates: A value, or one for each of `times`, to use instead.
            level: Of the intervals.
            by_class: A row for each class, with its probability, rather than their mixture.
            ongoing: As for `predict_proba`, for the subjects in `data`.
        """
        from trajmix.model.forecast import forecast

        return forecast(self._fit, data, times, covariates, level, by_class, ongoing)

    def residuals(self, data: object = None, *, ongoing: bool = False) -> pd.DataFrame:
        """Each visit: observed, class_curve, fitted (with the random effects) and residual, averaged over classes."""
        from trajmix.model.forecast import residuals

        return residuals(self._fit, data, ongoing)

    def contrasts(
        self, times: ArrayLike | None = None, covariates: Mapping[str, Any] | None = None, *, level: float = 0.95
    ) -> "Contrasts":
        """Wald tests of the differences between classes, in their parameters and in their means at `times`."""
        from trajmix.model.contrasts import contrasts

        return contrasts(self._fit, times, covariates, level)

    def bootstrap(
        self,
        draws: int = 999,
        *,
        seed: int = 0,
        level: float = 0.95,
        n_jobs: int | None = None,
        scheduler: str | None = None,
    ) -> "Bootstrap":
        """Percentile intervals for the parameters and curves, from resampled subjects or clusters."""
        from trajmix.model.bootstrap import bootstrap

        return bootstrap(self._fit, draws, seed, level, n_jobs, scheduler)

    def save(self, path: PathLike) -> None:
        """Write the model as JSON, for `tm.load`. The file holds no subject's rows or ids."""
        from trajmix.model.saving import save

        save(self._fit, path)
