import pytest

from trajmix.cli.spelling import as_options


@pytest.mark.parametrize(
    ("python", "shell"),
    [
        ('Add nugget=True or random="1 + time".', 'Add --nugget or --random "1 + time".'),
        ('Try by_class=["variance"], or set classes= to more.', 'Try --by-class "variance", or set --classes to more.'),
        ("It cannot support classes=3. Use wave=.", "It cannot support --classes 3. Use --wave."),
        ('Use method="bch", or kind="categorical".', "Use --distal-method bch, or --distal-categorical."),
        ("A class is below min_share=0.05, so", "A class is below --min-share 0.05, so"),
    ],
)
def test_arguments_become_options(python, shell):
    assert as_options(python) == shell


@pytest.mark.parametrize(
    "message",
    [
        'There is no column "family=2".',
        "Use CensoredNormal(lower=0, upper=1).",
        "Choose its family (family= or --family).",
        "Number the waves, as in tm.lca(..., wave=).",
        "y ~ ns(log(time), df=3)",
        "The response=3 is odd.",
    ],
)
def test_other_text_is_left_alone(message):
    assert as_options(message) == message
