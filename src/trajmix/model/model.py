"""`Model`: the specification for one outcome."""

from collections.abc import Iterable, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Literal, Self

from trajmix import families
from trajmix.arguments import require_choice, require_text
from trajmix.covariance import PATTERNS
from trajmix.data.formula import columns_of, split_outcome
from trajmix.data.panel import Needs
from trajmix.errors import TrajmixError
from trajmix.families.family import Family
from trajmix.model.dropout import DROPOUT, RESPONSES
from trajmix.model.specification import Specification
from trajmix.model.terms import as_category

BY_CLASS = ("variance", "correlation", "random", "random_scale", "inflation")


@dataclass(frozen=True)
class Model(Specification):
    """An immutable description of a mixture of trajectories, valid for every number of classes.

    Args:
        formula: The outcome and the terms that differ between classes, such as "sbp ~ 1 + year + I(year**2)".
            A list gives each class its own formula.
        id: The column that identifies subjects.
        time: The column of visit times.
        family: The outcome's distribution: a name, or an object from `trajmix.families`.
        common: Terms with one coefficient for all classes.
        membership: Terms of a multinomial logit for class membership.
        random: Terms with a random effect, such as "1 + year".
        random_covariance: "unstructured" or "diagonal".
        correlation: "independent", "cs", "ar1", "toeplitz", "unstructured", "exponential" or "brownian".
        nugget: Whether independent error is added to the serial process.
        variance: "constant", or "by_time" for one variance at each wave.
        by_class: What differs between classes besides the curve: "variance", "correlation", "random",
            "random_scale" (each class has a multiple of one G) or "inflation".
        wave: A column of whole numbers that gives each visit's wave, where times vary around a schedule.
        dropout: Terms of each class's log odds of dropping out after a visit, such as "1 + previous", where
            `previous` is the response at that visit and `previous2` the one before.
        weights: A column of sampling weights.
        frequency: A column that says how many identical subjects each one stands for.
        cluster: A column that groups subjects who are not independent.
        known_class: A column with the class of those subjects for whom it is known.
    """

    formula: str | Sequence[str]
    _: KW_ONLY
    time: str
    family: str | Family = "gaussian"
    common: str | None = None
    random: str | None = None
    random_covariance: Literal["unstructured", "diagonal"] = "unstructured"
    correlation: str = "independent"
    nugget: bool = False
    variance: Literal["constant", "by_time"] = "constant"
    by_class: Sequence[str] = ()
    wave: str | None = None
    dropout: str | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.formula, str):
            object.__setattr__(self, "formula", tuple(self.formula) if isinstance(self.formula, Sequence) else ())
        single = isinstance(self.by_class, str) or not isinstance(self.by_class or (), Iterable)
        freed = [self.by_class] if single else list(self.by_class or ())
        for part in freed:
            require_choice("by_class", part, BY_CLASS)
        object.__setattr__(self, "by_class", tuple(part for part in BY_CLASS if part in freed))
        object.__setattr__(self, "membership", self.membership or "1")
        require_choice("correlation", self.correlation, tuple(PATTERNS))
        require_choice("variance", self.variance, ("constant", "by_time"))
        require_choice("random_covariance", self.random_covariance, ("unstructured", "diagonal"))
        self._check_types()
        self._check_formulas()
        self._check_by_class()
        self._check_family()

    def _check_types(self) -> None:
        require_choice("nugget", self.nugget, (True, False))
        optional = ("common", "random", "wave", "weights", "frequency", "cluster", "known_class")
        for name in ("id", "time", "membership", *(name for name in optional if getattr(self, name) is not None)):
            require_text(name, getattr(self, name))

    def _check_formulas(self) -> None:
        if not self.formulas or not all(isinstance(formula, str) for formula in self.formulas):
            raise TrajmixError('The formula must be text such as "y ~ 1 + time", or a list with one for each class.')
        if len({split_outcome(formula)[0].replace(" ", "") for formula in self.formulas}) > 1:
            raise TrajmixError("The classes' formulas name different outcomes. For several, use tm.MultiTrajectory.")
        if self.dropout is not None and (not isinstance(self.dropout, str) or self.outcome == DROPOUT):
            raise TrajmixError('dropout must be terms such as "1 + previous", and the outcome needs another name.')
        needs = self.needs
        if not needs.outcome:
            raise TrajmixError(f'The left side of "{self.formulas[0]}" names no column. Put the outcome there.')
        if both := set(needs.outcome) & {*needs.covariates, self.time, self.id, *self.subject_columns}:
            raise TrajmixError(f'"{both.pop()}" is the outcome, so it cannot also be a covariate, the time or the id.')

    def _check_by_class(self) -> None:
        wanted = [part for part in self.by_class if part.startswith("random")]
        if wanted and self.random is None:
            raise TrajmixError(f'by_class= has "{wanted[0]}", but there are no random effects. Add random="1", say.')
        if len(wanted) > 1:
            raise TrajmixError(
                '"random" already gives each class its own G, so "random_scale" is not identified. Keep one of them.'
            )

    def _check_family(self) -> None:
        family, subject = self.distribution, f'"{self.outcome}" has the {self.distribution.name} family'
        if (self.correlation != "independent" or self.nugget) and not family.correlated:
            setting = "nugget=True" if self.nugget else f'correlation="{self.correlation}"'
            raise TrajmixError(
                f"{subject}, which has no correlation pattern, so it cannot take {setting}. "
                'For correlation within subjects, use random="1".'
            )
        if self.random is not None and not family.takes_random:
            raise TrajmixError(f'{subject}, which takes no random effects. If it is ordered, use family="ordinal".')
        if self.variance == "by_time" and not family.has_dispersion:
            raise TrajmixError(f'{subject}, which has no variance parameter. Remove variance="by_time".')
        if absent := [part for part in self.by_class if part not in family.parts and not part.startswith("random")]:
            raise TrajmixError(f'by_class= has "{absent[0]}", but {subject}, which has no such parameter. Remove it.')

    @property
    def measured(self) -> tuple["Model", ...]:
        return (self,)

    @property
    def hazard(self) -> "Model | None":
        """The model of dropout, as a binary outcome."""
        if self.dropout is None:
            return None
        return Model(f"{DROPOUT} ~ {self.dropout}", id=self.id, time=self.time, family="bernoulli", wave=self.wave)

    @property
    def distribution(self) -> Family:
        return families.resolve(self.family)

    @property
    def formulas(self) -> tuple[str, ...]:
        """One for all classes, or one for each."""
        return (self.formula,) if isinstance(self.formula, str) else tuple(self.formula)

    @property
    def outcome(self) -> str:
        """The left side of the formula."""
        return split_outcome(self.formulas[0])[0]

    @property
    def curves(self) -> tuple[str, ...]:
        """The right sides."""
        return tuple(split_outcome(formula)[1] for formula in self.formulas)

    @property
    def needs(self) -> Needs:
        texts = [text for text in (*self.curves, self.common, self.random) if text is not None]
        named = [*self.distribution.columns, *([] if self.wave is None else [self.wave])]
        named += [column for column in columns_of(self.dropout or "1") if column not in RESPONSES]
        covariates = dict.fromkeys([*(column for text in texts for column in columns_of(text)), *named])
        return Needs(self.time, columns_of(self.outcome), tuple(covariates))

    @property
    def row_columns(self) -> tuple[str, ...]:
        needs = self.needs
        return needs.time, *needs.outcome, *needs.covariates

    @property
    def method(self) -> str:
        """The field's name for this setting of the model."""
        if self.random is not None:
            return "GMM"
        if self.correlation != "independent":
            return "CPMM"
        wave = self.wave or self.time
        return "LCA" if all(as_category(self.time, c) or as_category(wave, c) for c in self.curves) else "LCTA"

    @property
    def structure(self) -> str:
        """The within-class covariance in words."""
        diagonal = " (uncorrelated)" * (self.random_covariance == "diagonal")
        words = [] if self.random is None else [f"random {self.random}{diagonal}"]
        if self.correlation != "independent" or not words:
            words.append(PATTERNS[self.correlation].title + " with nugget" * self.nugget)
        if self.variance == "by_time":
            words.append("variance by wave")
        if freed := [part for part in self.by_class if (part, self.correlation) != ("correlation", "independent")]:
            names = {"random": "random effects", "random_scale": "random-effect scale"}
            words.append(f"{' and '.join(names.get(part, part) for part in freed)} by class")
        return ", ".join(words)

    @property
    def title(self) -> str:
        family = [] if self.distribution.name == "gaussian" else [self.distribution.name.replace("_", " ")]
        hazard = [] if self.dropout is None else [f"dropout {self.dropout}"]
        return f"{self.method} ({', '.join([*family, self.structure, *hazard])})"

    def replace(self, **changes: Any) -> Self:
        """A copy with some arguments changed."""
        return replace(self, **changes)
