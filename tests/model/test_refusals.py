"""Bad input is refused with the cause and the remedy."""

import numpy as np
import pytest
from cohorts import cohort

import trajmix as tm

DATA = cohort(0, 30)
OWN_TIMES = cohort(0, 30, own_times=True)


def changed(column, value, row=7):
    data = DATA.astype({column: object if isinstance(value, str) else float})
    data.loc[row, column] = value
    return data


@pytest.mark.parametrize(
    ("options", "data", "message"),
    [
        ({"formula": "y ~ tme"}, DATA, 'no column "tme".*"time"'),
        ({}, changed("y", "<5"), '"y".*<5'),
        ({}, changed("y", np.inf), '"y".*row 7'),
        ({}, DATA.assign(y=3.0), '"y" is 3 on every row'),
        ({}, DATA.assign(y=2 * DATA["time"]), 'reproduces "y" exactly'),
        ({}, DATA.assign(y=np.nan), "the outcome is never observed"),
        ({}, DATA.head(0), "no rows"),
        ({"formula": "y ~ time + months"}, DATA.assign(months=12 * DATA["time"] + 0.1), '"months" is collinear with'),
        ({"common": "site"}, DATA.assign(site=0.1), '"site" (does not vary|is collinear)'),
        ({"formula": "y ~ poly(time, 3)"}, DATA.query("wave < 3"), "poly"),
        ({"membership": "age + twice"}, DATA.assign(twice=2 * DATA["age"]), '"twice" is collinear with age'),
        ({"membership": "dose"}, DATA, '"dose" changes within 30 subjects .first: id "0".*baseline'),
        ({}, DATA.query("id < 3"), "3 subjects.*cannot support classes=2"),
        ({"correlation": "ar1"}, changed("time", DATA["time"][6]), 'id "1", on more than one row'),
        ({"correlation": "exponential"}, changed("time", DATA["time"][6]), 'id "1", on more than one row'),
        ({"correlation": "ar1"}, OWN_TIMES, '"time" each has their own visit times.*exponential'),
        ({"variance": "by_time"}, OWN_TIMES, "own visit times"),
        ({"correlation": "ar1", "wave": "wave"}, changed("wave", 1.5), '"wave" is 1.5 for id "1"'),
        ({"correlation": "cs", "random": "1"}, DATA, 'not identified.*correlation="cs".*random="1"'),
        ({"correlation": "cs", "random": "1 + time"}, OWN_TIMES, "not identified"),
        ({"correlation": "toeplitz", "random": "1"}, DATA, "not identified"),
        ({"correlation": "unstructured", "nugget": True}, DATA, "not identified"),
        ({"nugget": True}, DATA, "not identified.*nugget"),
        ({"random": "1 + time"}, DATA.query("wave < 2"), "not identified.*at most 2"),
        ({"random": "1"}, DATA.query("wave == id % 5"), "not identified.*at most 1"),
        ({"correlation": "unstructured"}, DATA.query("wave != 4 * (id % 2)"), "never observed together"),
        ({"correlation": "brownian"}, DATA.assign(time=DATA["wave"]), 'is 0 for id.*nugget=True or random="1"'),
        ({"correlation": "brownian", "nugget": True}, DATA.assign(time=DATA["wave"] - 1), "starts at time 0"),
        ({"correlation": "unstructured"}, cohort(0, 10, 40), "above the limit of 30"),
        ({"formula": ["y ~ time"] * 3}, DATA, "3 formulas.*classes=2"),
        ({"formula": "y ~ __import__('os').system('true')"}, DATA, "."),
        ({"formula": "y ~ y"}, DATA, "is the outcome"),
        ({"correlation": "AR1"}, DATA, "Choose from.*'ar1'"),
        ({"by_class": ["random"]}, DATA, "no random effects"),
        ({"random": "1", "by_class": ["random", "random_scale"]}, DATA, "not identified"),
    ],
)
def test_refusal(options, data, message):
    with pytest.raises(tm.TrajmixError, match=message):
        tm.Model(**{"formula": "y ~ 1 + time", "id": "id", "time": "time", **options}).fit(data, 2)


@pytest.mark.parametrize(
    "arguments", [{"classes": 0}, {"classes": 2.5}, {"classes": 21}, {"starts": 0}, {"seed": -1}, {"se": "sandwich"}]
)
def test_arguments_of_fit(arguments):
    with pytest.raises(tm.TrajmixError, match=next(iter(arguments))):
        tm.lcta("y", id="id", time="time").fit(DATA, **{"classes": 2, **arguments})
