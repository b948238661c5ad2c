"""What it costs to leave the easiest path: each Gaussian variant against the complete, shared-wave fit.

Usage: python benchmarks/variants.py [SUBJECTS ...]

Every fit has three classes and 20 starts, on six waves. A cell gives CPU seconds, and in brackets the multiple of the
same structure's time on complete waves with a covariance that classes share. The target is at most 10.
"""

import sys
from functools import partial

from inputs import cohort, cpu_seconds

import trajmix as tm

STRUCTURES = {
    "independent": {},
    "variance by wave": {"variance": "by_time"},
    "compound symmetry": {"correlation": "cs"},
    "AR(1)": {"correlation": "ar1"},
    "exponential": {"correlation": "exponential"},
    "exponential, nugget": {"correlation": "exponential", "nugget": True},
    "Brownian, nugget": {"correlation": "brownian", "nugget": True},
    "Toeplitz": {"correlation": "toeplitz"},
    "unstructured": {"correlation": "unstructured", "variance": "by_time"},
    "random slope": {"random": "1 + time"},
    "random slope, exponential": {"random": "1 + time", "correlation": "exponential"},
}
VARIANTS = {  # how the data differ, and how the model does
    "complete": ({}, {}),
    "missed waves": ({"missed": 0.2}, {}),
    "covariates": ({}, {"common": "age + dose", "membership": "1 + age"}),
    "own times": ({"own_times": True}, {"wave": "wave"}),
    "by class": ({}, {"by_class": ["variance", "correlation"]}),
}


def seconds(subjects: int, structure: dict, variant: str) -> float:
    shape, options = VARIANTS[variant]
    if "by_class" in options and "random" in structure:
        options = {"by_class": [*options["by_class"], "random"]}
    model = tm.Model("y ~ 1 + time", id="id", time="time", **structure, **options)
    return cpu_seconds(partial(model.fit, cohort(subjects, **shape), 3, starts=20), repeats=5, patience=1.5)[0]


def main() -> None:
    for subjects in [int(size) for size in sys.argv[1:]] or [300, 3000, 300_000]:
        print(f"\n| N={subjects:,} | {' | '.join(VARIANTS)} |\n|---|{'--:|' * len(VARIANTS)}")
        for name, structure in STRUCTURES.items():
            easiest, *others = (seconds(subjects, structure, variant) for variant in VARIANTS)
            print(f"| {name} | {easiest:.3f} | {' | '.join(f'{one:.3f} ({one / easiest:.1f})' for one in others)} |")


if __name__ == "__main__":
    main()
