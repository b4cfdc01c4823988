from pathlib import Path

import pytest

import ligate


@pytest.mark.parametrize("given", ["22", ["22"], iter(["22"]), Path("22")])
def test_one_region_is_not_taken_letter_by_letter(given):
    assert ligate.Regions(given).include == ("22",)


def test_any_repeatable_option_takes_one_value_or_a_list():
    options = ligate.CallerOptions(kmer_size=21, annotation_group="StandardAnnotation")
    assert (options.kmer_size, options.annotation_group) == ((21,), ("StandardAnnotation",))
    assert ligate.CallerOptions(kmer_size=list(ligate.CallerOptions().kmer_size)) == ligate.CallerOptions()
