import pytest

from ligate.cli.cohort import cohort


@pytest.mark.parametrize(
    ("line", "filtered"),
    [
        ("--hard-filter samples.csv", True),
        ("--quiet --hard-filter TRUE samples.csv", True),
        ("--hard-filter false --quiet samples.csv", False),
        ("samples.csv --hard-filter", True),
    ],
)
def test_a_switch_does_not_swallow_the_sample_sheet(line, filtered):
    flags = cohort.make_context("cohort", f"-R ref.fa -O out {line}".split()).params
    assert (flags["sheet"], flags["hardfilters_hard_filter"]) == ("samples.csv", filtered)
