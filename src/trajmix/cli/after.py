"""The options for what follows the classes, shared by the commands that fit a model."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any, Literal, NamedTuple, TypeVar

from cyclopts import Group, Parameter

from trajmix.cli.input import outcome_columns, split_list
from trajmix.errors import TrajmixError

if TYPE_CHECKING:
    import pandas as pd

    from trajmix.model.analysis import Analysis
    from trajmix.model.fit import Fit
    from trajmix.model.imputation import Pooled

Fitted = TypeVar("Fitted", "Fit", "Pooled")

AFTER = Group("After the classes", sort_key=5.5)


class Step(NamedTuple):
    name: str
    run: "Callable[[], Analysis]"


def _columns(metavar: str) -> Parameter:
    return Parameter(metavar=metavar, show_default=False)


@Parameter(name="*", group=AFTER)
@dataclass(frozen=True, kw_only=True)
class AfterOptions:
    """Names for the classes, and the variables to relate to them."""

    class_order: str | None = None
    """The classes' numbers in the order wanted, as in 3,1,2."""
    class_names: str | None = None
    """A name for each class, in that order, as in "stable,rising,high"."""
    reference: str | None = None
    """The class against which odds of membership are taken; the first unless given."""
    baseline: Annotated[tuple[str, ...], _columns("COLUMNS")] = ()
    """Characteristics to tabulate by class, as in age,sex."""
    predictors: str | None = None
    """Terms that predict the class without moving it, as in "sex + age"."""
    predictors_method: Literal["ml", "two_step"] = "ml"
    """The ML three-step estimator, or the two-step."""
    distal: Annotated[tuple[str, ...], _columns("COLUMN")] = ()
    """A later outcome to compare between classes: numbers, text or two values. Repeatable, like the next three."""
    distal_categorical: Annotated[tuple[str, ...], _columns("COLUMN")] = ()
    """A later outcome whose numbers are categories."""
    distal_count: Annotated[tuple[str, ...], _columns("COUNT[,EXPOSURE]")] = ()
    """A later count, with its time at risk if that varies."""
    distal_survival: Annotated[tuple[str, ...], _columns("TIME,EVENT")] = ()
    """A time to an event, and the column that is 1 for the event and 0 for censoring."""
    adjust: str | None = None
    """Terms to adjust later outcomes for, as in "age + sex"."""
    distal_method: Literal["bch", "ml", "two_step", "du3step"] | None = None
    """By default ML for categories, and BCH otherwise."""
    step_se: Literal["corrected", "mplus"] = "corrected"
    """Whether their standard errors include the uncertainty of the classes, or leave it out as Mplus does."""

    def outcomes(self) -> Iterator[tuple[str, dict[str, Any]]]:
        """Each later outcome, with its own arguments of `Fit.distal`."""
        yield from ((name, {}) for name in self.distal)
        yield from ((name, {"kind": "categorical"}) for name in self.distal_categorical)
        for text in self.distal_count:
            name, *exposure = _parts("--distal-count", text, (1, 2), "visits or visits,years")
            yield name, {"kind": "count", "exposure": next(iter(exposure), None)}
        for text in self.distal_survival:
            time, event = _parts("--distal-survival", text, (2,), "years,died")
            yield time, {"event": event}

    def columns(self) -> list[str]:
        """The data columns that these options name."""
        from trajmix.data.formula import columns_of

        outcomes = list(self.outcomes())
        if not outcomes and (self.adjust or self.distal_method):
            raise TrajmixError("--adjust and --distal-method apply to later outcomes. Name one with --distal.")
        named = [(*outcome_columns(outcome), own.get("exposure"), own.get("event")) for outcome, own in outcomes]
        plain = [name for names in named for name in names if name]
        terms = [name for text in (self.predictors, self.adjust) if text for name in columns_of(text)]
        return list(dict.fromkeys([*self._characteristics(), *plain, *terms]))

    def relabel(self, fit: Fitted) -> Fitted:
        names, order = (None if text is None else split_list(text) for text in (self.class_names, self.class_order))
        if (names, order, self.reference) == (None, None, None):
            return fit
        return fit.relabel(names, order=order, reference=self.reference)

    def analyses(self, fit: "Fit | Pooled", frame: "pd.DataFrame | None" = None) -> Iterator[Step]:
        """A pooled fit has its own data, and takes no `frame`."""
        source: Any = fit
        data = () if frame is None else (frame,)
        if self.baseline:
            yield Step(
                "The table of baseline characteristics", partial(source.baseline, self._characteristics(), *data)
            )
        if self.predictors:
            own = {"method": self.predictors_method, "se": self.step_se}
            yield Step("The analysis of predictors", partial(source.predictors, self.predictors, *data, **own))
        shared = {"adjust": self.adjust, "method": self.distal_method, "se": self.step_se}
        for outcome, options in self.outcomes():
            yield Step(f'The analysis of "{outcome}"', partial(source.distal, outcome, *data, **options, **shared))

    def _characteristics(self) -> list[str]:
        return [name for text in self.baseline for name in split_list(text)]


NOTHING_AFTER = AfterOptions()


def _parts(option: str, text: str, counts: tuple[int, ...], example: str) -> list[str]:
    if len(parts := split_list(text)) not in counts:
        raise TrajmixError(f'{option} cannot be "{text}". Name the columns as in {example}.')
    return parts


def analysis_record(result: "Analysis") -> dict[str, Any]:
    """What `--json` prints of one analysis."""
    excluded = {"id": result.excluded.index.astype("str"), "reason": result.excluded}
    return {
        "title": result.title,
        "notes": result.notes,
        "n_subjects": result.n_subjects,
        "excluded": excluded,
        **result.tables,
    }


def sheets_of(results: "Sequence[Analysis]") -> "dict[str, pd.DataFrame]":
    """Every table on a worksheet of its own, after one that says what each analysis is."""
    import pandas as pd

    about = [(number, text) for number, one in enumerate(results, 1) for text in (one.title, *one.summary().lines)]
    sheets = {"contents": pd.DataFrame(about, columns=["analysis", "description"])}
    for number, result in enumerate(results, 1):
        excluded = {"excluded": result.excluded.to_frame()} if len(result.excluded) else {}
        sheets |= {f"{number} {name}": table for name, table in (result.tables | excluded).items()}
    return sheets
