import random
import re

import pytest

from ligate.tune.config import templates
from ligate.tune.config.pipeline_file import parse
from ligate_fs.errors import InputError

GOOD = """
input = "reads.fasta"
[[stage]]
name = "filter"
run = "seqkit seq -m {min_length} {upper} --mode={mode}"
split = "records"
[stage.params]
min_length = { default = 100, range = [1, 500] }
upper = { default = false, flag = "-u" }
mode = { choices = ["fast", "slow"] }
evalue = 1e-5
"""


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("input", "inputs", "unknown key 'inputs': did you mean 'input'?"),
        ("[[stage]]", "[[stages]]", "did you mean 'stage'?"),
        ("[[stage]]", "[stage]", "each under [[stage]]"),
        ("split =", "spilt =", "stage filter: unknown key 'spilt': did you mean 'split'?"),
        ('"records"', '"record"', "did you mean 'records'?"),
        ("{min_length}", "{min_lenght}", "did you mean 'min_length'?"),
        ("range", "rnage", "did you mean 'range'?"),
        ("default = 100", "default = 0", "filter.min_length must be at least 1"),
        ("reads.fasta", "reads.xyz", "names no format"),
        ("-m {", "'-m {", "no closing quotation"),
        ('name = "filter"', "", "stage 1: name is missing"),
        ('"records"', "true", "split must be text"),
        ("1e-5", "1e-5,", "not valid TOML"),
        ("1e-5", "nan", "must be a number"),
        ("input", "version = 2\ninput", "reads version 1"),
        ("{upper}", "{input1}", "go together"),
    ],
)
def test_a_slip_is_refused_with_its_place_and_the_nearest_name(old, new, message):
    with pytest.raises(InputError, match=f"^p.toml: .*{re.escape(message)}"):
        parse(GOOD.replace(old, new, 1), "p.toml")


def test_values_take_their_parameters_type():
    given = {"filter.min_length": "2e2", "filter.upper": "Yes", "filter.evalue": "1"}
    values = parse(GOOD, "p").values(given)
    assert repr(list(values.values())) == "[200, True, 'fast', 1.0]"


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("filter.min_length", "1.5", "whole number"),
        ("filter.min_length", "1,000", "whole number"),
        ("filter.min_length", 501, "at most 500"),
        ("filter.min_length", True, "whole number"),
        ("filter.evalue", "inf", "a number"),
        ("filter.mode", "quick", "one of fast, slow"),
        ("filter.upper", "maybe", "true or false"),
        ("filter.minlength", 3, "did you mean 'filter.min_length'"),
        ("min_length", 3, "did you mean 'filter.min_length'"),
    ],
)
def test_a_bad_value_is_refused(name, value, message):
    with pytest.raises(InputError, match=message):
        parse(GOOD, "p").values({name: value})


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("tool --x={a} {a}", ["tool", "--x=1 {b}; c", "1 {b}; c"]),
        ("awk '{print}' '{print $1}' 'x {if (n>{b}) {next}}'", ["awk", "{print}", "{print $1}", "x {if (n>2) {next}}"]),
        ("grep A{3} A{{{b}}} {{b}} ${HOME}", ["grep", "A{3}", "A{2}", "{b}", "${HOME}"]),
        ("tool \\\n -x", ["tool", "-x"]),
    ],
)
def test_placeholders_are_filled_inside_words_once(text, expected):
    assert templates.fill(templates.split(text, "ab"), {"a": "1 {b}; c", "b": "2"}) == expected


def test_damaged_files_give_an_error_for_the_user_or_a_pipeline():
    rng, refused = random.Random(1), 0
    odd = [
        "[]",
        "{}",
        "[[1]]",
        "-1",
        '""',
        "1979-05-27",
        "inf",
        "true",
        '"\\u0000"',
        "{ default = [] }",
        "9" * 400,
        '[1, "a"]',
    ]
    text = GOOD.replace("split =", 'needs = "x"\nenv = ["A"]\nok = [0]\nheader = 0\nmerge = "cat"\nsplit =')
    values = list(re.finditer(r"(?<== )(\[[^\]]*\]|\"[^\"]*\"|[\w.-]+)", text))
    cases = [text[: match.start()] + value + text[match.end() :] for match in values for value in odd]
    cases += [text[:at] + rng.choice("\"'[]{}=\n\\") + text[at + 1 :] for at in range(len(text))]
    for case in cases:
        try:
            parse(case, "p")
        except InputError:
            refused += 1
    assert len(cases) / 2 < refused < len(cases)
