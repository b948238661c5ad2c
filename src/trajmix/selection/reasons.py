"""The recommendation in plain sentences."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import pandas as pd

from trajmix.data.frames import counted, quoted
from trajmix.model.constructors import polynomial
from trajmix.model.summary import Summary
from trajmix.selection.exploration import NEAR, Key
from trajmix.selection.realness import class_doubts
from trajmix.selection.rule import BIC, TIE

if TYPE_CHECKING:
    from trajmix.selection.selection import Selection

SHOWN_MODELS = 8
CLOSE = 10.0
CONSTANT = ("independent", "cs")  # patterns with one correlation at all lags


def classes(count: int) -> str:
    return "1 class" if count == 1 else f"{count} classes"


def for_the_choice(selection: "Selection") -> Iterator[str]:
    exploration, key = selection.exploration, selection.key
    rule, models = exploration.plan.rule, len({one.candidate for one in exploration.found})
    measure = "the best score" if rule.criterion == "default" else f"the lowest {rule.criterion.upper()}"
    passed_over = any(not exploration.found[one].measures.degenerate for one in _ahead(selection, TIE))
    yield (
        f"The recommendation is {selection.describe(key)}. It has {measure} among the proper solutions in "
        f"{counted(len(exploration.found), 'fit')} of {counted(models, 'model')}"
        f"{', apart from those set aside for a small class' * passed_over}."
    )
    yield from selection.notes
    if omitted := selection.best.omissions(ids=False):
        yield f"Every model uses the same rows. {'. '.join(omitted)}."
    yield from _other_counts(selection)
    if key.classes == 1 and any(one.classes > 1 for one in exploration.found) and not passed_over:
        yield "These data give no good evidence of distinct classes."
    yield from _bic(selection)
    yield from _lcta(selection)
    yield from _across_structures(selection)


def _ahead(selection: "Selection", lead: float) -> list[Key]:
    """The fits that beat the recommended one by more than `lead`, best first."""
    exploration = selection.exploration
    ahead = [
        key for key in sorted(exploration.found) if exploration.score(key) < exploration.score(selection.key) - lead
    ]
    return sorted(ahead, key=exploration.score)


def _rival(selection: "Selection", keys: list[Key]) -> tuple[Key, float] | None:
    """The best proper fit among these, and how far it is behind the recommended one."""
    exploration = selection.exploration
    fits = {key: exploration.found[key].measures for key in sorted(keys)}
    proper = [key for key, fit in fits.items() if exploration.plan.rule.admits(fit) and not fit.stray_classes]
    rival = min(proper, key=lambda key: round(exploration.score(key), 2), default=None)
    return None if rival is None else (rival, exploration.score(rival) - exploration.score(selection.key))


def _other_counts(selection: "Selection") -> Iterator[str]:
    found, count = selection.exploration.found, selection.key.classes
    sides = {
        "one class": [key for key in found if key.classes == 1 and count > 2],
        "fewer classes": [key for key in found if key.classes < count],
        "more classes": [key for key in found if key.classes > count],
    }
    rivals = {rival: side for side, keys in sides.items() if (rival := _rival(selection, keys))}
    for (key, gap), side in rivals.items():
        verdict = f"{abs(gap):.1f} points {'behind' if gap > -TIE else 'ahead'}"
        yield f"The best fit with {side} is {verdict}: {selection.describe(key)}."


def _bic(selection: "Selection") -> Iterator[str]:
    exploration, key = selection.exploration, selection.key
    if exploration.plan.rule.criterion == "bic" or (other := exploration.best(BIC)) is None:
        return
    if other == key:
        yield "BIC alone picks the same fit."
        return
    why = ""
    if exploration.plan.rule.criterion == "default" and other.classes < key.classes:
        slopes = any(
            one.random not in (None, "1") for one in exploration.plan.candidates[other.candidate].model.measured
        )
        why = (
            " Random slopes and a further class can imitate each other, so report both fits."
            if slopes
            else " With correlated errors and a modest sample, BIC often finds too few classes."
        )
    yield f"BIC alone picks {selection.describe(other)}.{why}"


def _lcta(selection: "Selection") -> Iterator[str]:
    exploration, key, usual = selection.exploration, selection.key, selection.lcta_key
    if usual is None:
        return
    if exploration.plan.candidates[key.candidate].independent:
        correlated = {one for one in exploration.found if not exploration.plan.candidates[one.candidate].independent}
        if correlated and correlated.isdisjoint(_ahead(selection, TIE)):
            yield "Allowing for correlation within subjects does not improve on independent errors here."
        return
    found = "at least " * exploration.at_edge(usual) + classes(usual.classes)
    gap = BIC.score(exploration.found[usual].measures) - BIC.score(exploration.found[key].measures)
    verdict = f"{abs(gap):.1f} points {'worse' if gap > 0 else 'better'} in BIC"
    if len({one.classes for one in exploration.found if one.candidate == usual.candidate}) == 1:
        yield f"LCTA, which ignores correlation within subjects, is {verdict} with {classes(usual.classes)}."
        return
    yield f"LCTA, which ignores correlation within subjects, finds {found} by BIC, and is {verdict}." + (
        " Its extra classes are most likely artefacts that stand in for that correlation."
        * (usual.classes > key.classes and gap > NEAR)
    )


def _across_structures(selection: "Selection") -> Iterator[str]:
    exploration, key = selection.exploration, selection.key
    close = [one for one in exploration.standings() if abs(exploration.score(one) - exploration.score(key)) < CLOSE]
    if len(close) > 1 and len({one.classes for one in exploration.found}) > 1:
        agree = sum(one.classes == key.classes for one in close)
        share = "every one" if agree == len(close) else str(agree)
        yield (
            f"{len(close)} models come within {CLOSE:g} points of the best, and for {share} of them the best number "
            f"of classes is {key.classes}."
        )


def doubts(selection: "Selection") -> Iterator[str]:
    exploration, key = selection.exploration, selection.key
    if selection.interrupted:
        yield "The search was interrupted, so a model that was never fitted may be better."
    elif exploration.at_edge(key) and exploration.plan.classes != (key.classes,):
        yield (
            f"No more than {classes(key.classes)} were tried, and more may fit better; set classes= to try them. "
            "A criterion that keeps asking for classes often points to a skewed outcome or an unsuitable family."
        )
    rival = _rival(selection, [one for one in exploration.found if one.classes != key.classes])
    if rival is not None and rival[1] < NEAR:
        standing = f"only {abs(rival[1]):.1f} points behind"
        if rival[1] <= -TIE:
            standing = f"{-rival[1]:.1f} points ahead, but a better fit still puts that gain down to a few outliers"
        yield (
            f"The number of classes is a close call: {selection.describe(rival[0])} is {standing}. Look at both, and "
            "let their meaning decide."
        )
    yield from _skipped(selection)
    yield from _untried(selection)
    yield from _set_aside(selection)
    yield from selection.best.warnings
    yield from (flag.message for flag in class_doubts(selection.best))


def _skipped(selection: "Selection") -> Iterator[str]:
    """What the user might take to have been compared, though it was not."""
    exploration, count = selection.exploration, selection.key.classes
    tried = {key.classes for key in (*exploration.found, *exploration.errors)}
    if len(tried) > 1 and (gaps := sorted({1, max(count - 1, 1), min(count + 1, max(tried))} - tried)):
        yield f"No model was tried with {' or '.join(map(classes, gaps))}, which may fit better."
    for place, candidate in enumerate(exploration.plan.candidates):
        failed = [key for key in sorted(exploration.errors) if key.candidate == place]
        if candidate.place is None and failed and all(key.candidate != place for key in exploration.found):
            yield f'The model "{candidate.label}" could not be fitted. {exploration.errors[failed[0]]}'


def _untried(selection: "Selection") -> Iterator[str]:
    """Classes can stand in for any correlation that no candidate could express."""
    exploration = selection.exploration
    visits = max(rows.counts.max() for rows in exploration.panel.rows)
    tried = [exploration.plan.candidates[key.candidate] for key in exploration.found]
    outcomes = [one for candidate in tried for one in candidate.model.measured]
    if selection.key.classes == 1 or visits < 2:
        return
    if all(candidate.independent for candidate in tried):
        yield "Only independent errors were tried, so these classes may stand in for correlation within subjects."
    elif visits > 2 and all(one.random in (None, "1") and one.correlation in CONSTANT for one in outcomes):
        slope = polynomial(outcomes[0].time, 1)
        yield (
            "No model with random slopes was tried, so classes that differ in slope may be slices of one continuum. "
            f'To check, compare with a model that has random="{slope}".'
        )


def _set_aside(selection: "Selection") -> Iterator[str]:
    """A fit that scores better than the recommended one, and why it is not recommended. A proper one says more."""
    exploration, key = selection.exploration, selection.key
    top = min(_ahead(selection, 1), key=lambda one: exploration.found[one].measures.degenerate, default=None)
    if top is None:
        return
    measures, lead = exploration.found[top].measures, exploration.score(key) - exploration.score(top)
    start = f"A fit with {selection.describe(top)} is {lead:.1f} points ahead, but was set aside:"
    if measures.degenerate:  # its lead means nothing
        flags = ", ".join(exploration.found[top].flags)
        yield f"A fit with {selection.describe(top)} scores better, but was set aside: it is degenerate ({flags})."
    elif not exploration.plan.rule.admits(measures):
        yield f"{start} its smallest class has only {min(measures.shares):.1%} of the subjects."
    else:
        fit = selection.fit_at(top)
        strays = fit.assignments[fit.assignments == fit.proportions.idxmin()].index
        yield (
            f"{start} it gives a class to a few outlying subjects ({quoted(strays)}). They are still in the "
            "recommended fit and may distort it, so check their data."
        )


def summarise(selection: "Selection") -> Summary:
    tables = [
        ("The recommended model by number of classes", _by_classes(selection)),
        ("The best models, and the standard ones", _by_model(selection)),
    ]
    if selection.lcta is not None and selection.lcta_key != selection.key and selection.best.classes > 1:
        counts = selection.crosstab().rename(columns=str).rename_axis(index="class", columns=None)
        tables.append(("Subjects by LCTA class (rows) and recommended class", counts.reset_index().astype(str)))
    title, *lines = for_the_choice(selection)
    return Summary(title, tuple(lines), tuple(selection.warnings), tuple(tables))


def _by_classes(selection: "Selection") -> pd.DataFrame:
    table = selection.table.dropna(subset="loglik")
    table = table[table["model"] == table.loc[table["recommended"], "model"].item()]
    formats = {"classes": "d", "loglik": ".2f", "parameters": "d", "score": ".1f", "bic": ".1f", "abic": ".1f"}
    formats |= {"entropy": ".3f", "smallest_class": ".1%"}
    return _text(table, formats).rename(columns={"bic": "BIC", "abic": "ABIC", "smallest_class": "smallest"})


def _by_model(selection: "Selection") -> pd.DataFrame:
    table, candidates = selection.structures, selection.exploration.plan.candidates
    curve = candidates[selection.key.candidate].curve
    standard = table["model"].isin([one.label for one in candidates if one.core and one.curve == curve])
    table = table[standard | (table.index < SHOWN_MODELS - standard.sum())]
    table = table.assign(behind=table["score"] - selection.exploration.score(selection.key))
    text = _text(table, {"model": "", "classes": "d", "behind": ".1f", "agreement": ".2f"})
    return text.assign(classes=text["classes"] + table["at_edge"].map({True: "+", False: ""}))


def _text(table: pd.DataFrame, formats: dict[str, str]) -> pd.DataFrame:
    cells = {name: [format(value, spec) for value in table[name]] for name, spec in formats.items()}
    return pd.DataFrame(cells, table.index)
