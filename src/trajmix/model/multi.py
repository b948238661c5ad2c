"""`MultiTrajectory`: several outcomes that share one set of classes."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields

from trajmix.errors import TrajmixError
from trajmix.model.model import Model
from trajmix.model.specification import Specification


@dataclass(frozen=True)
class MultiTrajectory(Specification):
    """Each outcome has its own family, curve, covariance and missing values. Given the class, they are independent.

    Args:
        models: A `Model` for each outcome. Classes are numbered by the first one's curve.
        membership: Like `weights`, `frequency`, `cluster` and `known_class`, it describes subjects rather than an
            outcome, so it may be given here or on any of the models.
    """

    models: Sequence[Model]
    id: str = field(default="", kw_only=True)  # taken from the models

    def __post_init__(self) -> None:
        models = self.models
        if not isinstance(models, Sequence) or len(models) < 2 or not all(isinstance(one, Model) for one in models):
            raise TrajmixError(f"{type(self).__name__} takes a list of tm.Model, one for each outcome.")
        object.__setattr__(self, "models", tuple(models))
        for setting in fields(Specification):
            given = {getattr(one, setting.name) for one in (self, *models)} - {setting.default, None, ""}
            if len(given) > 1:
                raise TrajmixError(
                    f"The outcomes share their subjects, so they need one {setting.name}, "
                    f"not {' and '.join(map(repr, sorted(given)))}."
                )
            object.__setattr__(self, setting.name, given.pop() if given else setting.default)
        self._check_outcomes()

    def _check_outcomes(self) -> None:
        if sum(model.dropout is not None for model in self.models) > 1:
            raise TrajmixError("A subject drops out once, so give dropout= to one of the models only.")
        names = [model.outcome for model in self.outcomes]
        if repeated := [name for name in names if names.count(name) > 1]:
            raise TrajmixError(f'"{repeated[0]}" is the outcome of two models. Give each outcome once.')
        if both := {name for model in self.models for name in model.needs.outcome} & {*self.subject_columns}:
            raise TrajmixError(f'"{both.pop()}" is an outcome, so it cannot also describe the subjects.')

    @property
    def measured(self) -> tuple[Model, ...]:
        return tuple(self.models)

    @property
    def title(self) -> str:
        return f"Multi-trajectory model of {self._listing}"

    @property
    def _listing(self) -> str:
        return "; ".join(f"{model.outcome}: {model.title}" for model in self.models)
