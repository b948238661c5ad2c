"""The options that specify a model, shared by the commands that fit one."""

import inspect
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Group, Parameter

from trajmix.cli.input import split_list
from trajmix.errors import TrajmixError

if TYPE_CHECKING:
    from trajmix.model.model import Model

MODEL = Group("Model", sort_key=2)
Family = Parameter(group=Group("Outcome distribution", sort_key=3))
Design = Parameter(group=Group("Study design", sort_key=4))
Search = Parameter(group=Group("Estimation", sort_key=5))
Output = Parameter(group=Group("Output", sort_key=6))

# The options that are fields of a family.
_SETTINGS = ("lower", "upper", "df", "trials", "exposure", "inflation", "link", "levels")


@Parameter(name="*", group=MODEL)
@dataclass(frozen=True, kw_only=True)
class ModelOptions:
    """All of a model but its formula, id and time."""

    common: str | None = None
    """Terms with one coefficient for all classes, as in "age + sex"."""
    membership: str | None = None
    """Terms that predict class membership, as in "1 + sex"."""
    random: str | None = None
    """Terms with random effects, as in "1 + time"."""
    random_covariance: str | None = None
    """Of the random effects: unstructured (the default) or diagonal."""
    correlation: str | None = None
    """Within a subject: independent (the default), cs, ar1, toeplitz, unstructured, exponential or brownian."""
    nugget: Annotated[bool, Parameter(show_default=False)] = False
    """Add independent error to the serial correlation."""
    variance: str | None = None
    """constant (the default) or by_time."""
    by_class: Annotated[tuple[str, ...], Parameter(metavar="PARTS", show_default=False)] = ()
    """The parts that differ between classes, from variance, correlation, random, random_scale and inflation."""
    family: Annotated[str | None, Family] = None
    """gaussian (the default), log_normal, student_t, censored_normal, truncated_normal, gamma, exponential, beta,
    bernoulli, binomial, poisson, negative_binomial, zero_inflated_poisson, ordinal or categorical."""
    lower: Annotated[float | None, Family] = None
    """The floor of a censored_normal or truncated_normal scale."""
    upper: Annotated[float | None, Family] = None
    """The ceiling of such a scale."""
    df: Annotated[float | None, Family] = None
    """The degrees of freedom of student_t errors, which are otherwise estimated."""
    trials: Annotated[str | None, Family] = None
    """The number of binomial trials, or the column that holds it."""
    exposure: Annotated[str | None, Family] = None
    """The column of time at risk, for counts."""
    inflation: Annotated[str | None, Family] = None
    """Terms for the log odds of an excess zero, as in "1 + time"."""
    link: Annotated[str | None, Family] = None
    """For an ordinal outcome: logit (the default) or probit."""
    levels: Annotated[str | None, Family] = None
    """The categories from lowest to highest, as in "none,mild,severe". For bernoulli, the event is last."""
    wave: Annotated[str | None, Design] = None
    """The column of planned waves, when lags should count these and not the distinct times."""
    weights: Annotated[str | None, Design] = None
    """The column of sampling weights."""
    frequency: Annotated[str | None, Design] = None
    """The column that says how many subjects each one stands for."""
    cluster: Annotated[str | None, Design] = None
    """The column of clusters, such as schools, for robust standard errors."""
    known_class: Annotated[str | None, Design] = None
    """The column that holds the class of subjects for whom it is known."""
    dropout: Annotated[str | None, Design] = None
    """Terms of a model for dropout within each class, as in "1 + previous", where previous is the last response."""

    def given(self) -> dict[str, Any]:
        """The keyword arguments of `Model` that the user gave."""
        options = {
            name: value for name, value in asdict(self).items() if value not in (None, ()) and value is not False
        }
        settings = {name: options.pop(name) for name in _SETTINGS if name in options}
        if self.by_class:
            options["by_class"] = [part.replace("-", "_") for text in self.by_class for part in split_list(text)]
        if self.family is not None or settings:
            options["family"] = _family((self.family or "gaussian").replace("-", "_"), settings)
        return options

    def model(self, formulas: Sequence[str], *, id: str, time: str) -> "Model":
        """The model with one formula for all classes, or one for each."""
        from trajmix.model.model import Model

        return Model(formulas[0] if len(formulas) == 1 else list(formulas), id=id, time=time, **self.given())

    def columns(self, formulas: Sequence[str] = ()) -> list[str]:
        """The data columns that these options and the `formulas` name, with the outcome first."""
        from trajmix.data.formula import columns_of, split_outcome
        from trajmix.model.dropout import RESPONSES

        sides = [side for formula in formulas for side in split_outcome(formula)]
        terms = [*sides, self.common, self.membership, self.random, self.inflation]
        hazard = [name for name in columns_of(self.dropout or "1") if name not in RESPONSES]
        trials = None if (self.trials or "").isdecimal() else self.trials
        plain = [trials, self.exposure, self.wave, self.weights, self.frequency, self.cluster, self.known_class]
        return list(
            dict.fromkeys(
                [*(name for text in terms if text for name in columns_of(text)), *hazard, *filter(None, plain)]
            )
        )


PLAIN_MODEL = ModelOptions()


def _family(name: str, settings: dict[str, Any]) -> Any:
    from trajmix.families import FAMILIES

    if not settings or name not in FAMILIES:
        return name  # the model checks it
    for setting in settings:
        takers = [other for other, family in FAMILIES.items() if setting in inspect.signature(family).parameters]
        if name not in takers:
            raise TrajmixError(
                f"--{setting} does not apply to the {name} family. It needs --family {' or '.join(takers)}."
            )
    if settings.get("trials", "").isdecimal():
        settings["trials"] = int(settings["trials"])
    if "levels" in settings:
        settings["levels"] = _levels(split_list(settings["levels"]))
    return FAMILIES[name](**settings)


def _levels(labels: list[str]) -> list[str] | list[float]:
    """Numbers if all labels are, since the file's column is then read as numbers too."""
    try:
        return [int(label) if label.isdecimal() else float(label) for label in labels]
    except ValueError:
        return labels
