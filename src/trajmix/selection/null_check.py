"""The whole selection, repeated on data that have no classes. Whatever it finds there is an artefact."""

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from trajmix.arguments import require_count
from trajmix.data.frames import counted
from trajmix.errors import TrajmixError
from trajmix.parallel import Failure, Workers
from trajmix.selection.candidates import shared_panel
from trajmix.selection.exploration import Exploration, Plan
from trajmix.selection.null import OneClass
from trajmix.selection.reasons import classes
from trajmix.selection.walk import explore

if TYPE_CHECKING:
    from trajmix.selection.selection import Selection

MAX_DRAWS = 10_000
LEVEL = 0.05


@dataclass(frozen=True, eq=False, repr=False)
class NullCheck:
    """A `gain` is how many points the recommended fit is ahead of the best fit with one class."""

    classes: int  # in the user's data
    gain: float
    table: pd.DataFrame  # a row for each draw: classes, gain and model
    draws: int  # including any on which the search failed
    seed: int

    @property
    def failures(self) -> int:
        return self.draws - len(self.table)

    @property
    def share(self) -> float:
        """Of the draws, those in which at least as many classes were found."""
        return float((self.table["classes"] >= self.classes).mean())

    @property
    def p(self) -> float:
        """The chance of so large a gain without classes. It is never 0, and a failed draw counts as reaching it."""
        reached = int((self.table["gain"] >= self.gain).sum()) + self.failures
        return (reached + 1) / (self.draws + 1)

    @property
    def message(self) -> str:
        tally = self.table["classes"].value_counts().sort_index()
        found = ", ".join(f"{classes(count)} in {times}" for count, times in zip(tally.index, tally, strict=True))
        return (
            f"In {counted(len(self.table), 'data set')} with no classes, but with these data's correlation and skew, "
            f"the same search found {found}. {self._verdict}"
        ).strip()

    @property
    def _verdict(self) -> str:
        if self.classes == 1:
            return ""
        if self.p > LEVEL and (self.table["gain"] < self.gain).all():
            if self.failures:
                return f"The search failed on {self.failures:,} more, so the check is inconclusive."
            return "Classes gain more here than in any of them, but a test at the 5% level needs 19 draws or more."
        if self.p > LEVEL:
            return f"Classes gained as much there as here (p = {self.p:.2f}), so those found here may be artefacts."
        some = " Some of them may still be artefacts." * bool(self.table["classes"].median() > 1)
        return f"Classes gain more here than they do there (p = {self.p:.2f}).{some}"

    def __repr__(self) -> str:
        return self.message


def null_check(selection: "Selection", draws: int, seed: int) -> NullCheck:
    require_count("draws", draws, 1, MAX_DRAWS)
    require_count("seed", seed, 0)
    exploration = selection.exploration
    if not any(key.classes == 1 for key in exploration.found):
        raise TrajmixError("The null check compares with one class, which was not fitted. Include 1 in classes=.")
    seeds = np.random.SeedSequence(seed).generate_state(draws).tolist()
    repeat = partial(_repeat, exploration.plan, OneClass.like(selection.best))
    outcomes = selection.workers.map(repeat, seeds, "Searching data with no classes")
    rows = [outcome for outcome in outcomes if not isinstance(outcome, Failure)]
    if not rows and isinstance(first := outcomes[0], Failure):
        raise TrajmixError(f"The search failed on every one-class data set. {first.message}")
    table = pd.DataFrame(rows, columns=["classes", "gain", "model"])
    return NullCheck(selection.key.classes, _verdict(exploration)[1], table, draws, seed)


def _repeat(plan: Plan, null: OneClass, seed: int) -> tuple[int, float, str]:
    exploration = Exploration(plan, shared_panel(null.draw(seed), [one.model for one in plan.candidates]))
    explore(exploration, Workers(n_jobs=1, progress=False))
    return _verdict(exploration)


def _verdict(exploration: Exploration) -> tuple[int, float, str]:
    best = exploration.choice()
    single = min(exploration.score(key) for key in exploration.found if key.classes == 1)
    gain = 0.0 if best.classes == 1 else single - exploration.score(best)
    return best.classes, gain, exploration.plan.candidates[best.candidate].label
