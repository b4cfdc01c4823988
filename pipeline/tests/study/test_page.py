from ligate.study.outliers import find_outliers
from ligate.study.page import cohort_page
from ligate.study.samples import Outcome
from ligate.study.sheet import Sample


def outcome(name="s", stated="male", **figures):
    usual = {"mean_coverage": 30, "percent_duplicates": 8, "ti_tv": 2.05, "snvs": 4_000_000, "sex": "male"}
    return Outcome(Sample(name, "", stated, "reads", (), ()), usual | figures)


def test_outliers():
    usual = [outcome(mean_coverage=28 + step, percent_duplicates=7 + step / 2) for step in range(6)]
    odd = [outcome(mean_coverage=9), outcome(percent_duplicates=31), outcome(ti_tv=1.6), outcome(sex="female")]
    excused = [outcome(ti_tv=1.6, snvs=40), outcome(sex="unknown"), outcome(stated=None, sex="female")]
    marked = [list(remarks) for remarks in find_outliers([*odd, *usual, *excused])]
    assert marked == [["mean_coverage"], ["percent_duplicates"], ["ti_tv"], ["sex"], *[[]] * 9]
    uneven = find_outliers([outcome(mean_coverage=depth) for depth in (3, 9, 15, 20, 27)])
    assert [bool(remarks) for remarks in uneven] == [True, False, False, False, False]
    assert find_outliers([usual[0], odd[0]]) == [{}, {}]


def test_users_text_stays_text():
    page = cohort_page([outcome("<b>$x"), outcome()._replace(error="<script>")], {}, "<i>")
    assert not any(tag in page for tag in ("<b>$x", "<script>", "<i>"))
    assert "&lt;b&gt;$x" in page
