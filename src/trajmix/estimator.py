"""A scikit-learn estimator. scikit-learn itself is imported only when it asks for the estimator's tags."""

from dataclasses import dataclass, fields, replace
from typing import Any, Self

import pandas as pd
from numpy.typing import NDArray

from trajmix.arrays import Array
from trajmix.data.columns import named_columns
from trajmix.errors import TrajmixError
from trajmix.model.fit import Fit
from trajmix.model.specification import Specification


@dataclass(eq=False)
class TrajectoryMixture:
    """`X` is long data with the model's columns, and `y` is ignored.

    Split by subject: `cross_val_score(estimator, data, groups=data["id"], cv=GroupKFold())`.
    After `fit`, `fit_` is the usual `Fit`.
    """

    model: Specification
    classes: int = 2
    seed: int = 0
    starts: int | None = None

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """With `deep`, also the model's arguments, as in "model__correlation"."""
        own = {field.name: getattr(self, field.name) for field in fields(self)}
        nested = {f"model__{field.name}": getattr(self.model, field.name) for field in fields(self.model) if field.init}
        return own | nested if deep else own

    def set_params(self, **changes: Any) -> Self:
        if unknown := changes.keys() - self.get_params():
            raise TrajmixError(f"There is no parameter {min(unknown)!r}. Choose from {', '.join(self.get_params())}.")
        nested = {name.removeprefix("model__"): changes.pop(name) for name in list(changes) if "__" in name}
        vars(self).update(changes)
        self.model = replace(self.model, **nested) if nested else self.model
        return self

    def fit(self, X: object, y: object = None) -> Self:
        self.fit_ = self.model.fit(X, self.classes, seed=self.seed, starts=self.starts)
        self.classes_ = self.fit_.mixture.index.to_numpy()
        return self

    def score(self, X: object, y: object = None) -> float:
        """The mean log-likelihood of a subject, with the model's weights if it has any. Larger is better."""
        model, each = self._fitted.model, self._fitted.log_likelihoods(X)
        columns = [name for name in (model.weights, model.frequency) if name is not None]
        given = named_columns(X, id=model.id, used=columns, numeric=columns).groupby(model.id).first()
        weights = given.reindex(each.index).prod(axis=1, skipna=False)
        return float((each * weights).sum() / weights.sum())

    def predict_proba(self, X: object) -> Array:
        """(rows, classes): on each row its subject's probabilities, or NaN if the subject has no usable visit."""
        return self._by_row(self._fitted.predict_proba(X), X).to_numpy(float)

    def predict(self, X: object) -> NDArray[Any]:
        """On each row, its subject's likeliest class."""
        return self._by_row(self._fitted.predict_proba(X).idxmax(axis=1).to_frame(), X).to_numpy()[:, 0]

    def _by_row(self, by_subject: pd.DataFrame, data: object) -> pd.DataFrame:
        id = self._fitted.model.id
        return by_subject.reindex(named_columns(data, id=id, used=())[id])

    @property
    def _fitted(self) -> Fit:
        if "fit_" not in vars(self):
            raise TrajmixError("This estimator is not fitted yet. Call fit first.")
        return self.fit_

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import InputTags, Tags, TargetTags

        inputs = InputTags(allow_nan=True, string=True, categorical=True)
        return Tags("density_estimator", TargetTags(required=False), input_tags=inputs)
