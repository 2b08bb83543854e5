import html
import os
import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import modelkit as mk
from modelkit.reporting.section import section_of
from modelkit.selection.notes import OPTIMISTIC

LEVELS = ["<b>x", "O'Brien", "a,b", "=1+1", "$5 to $9", "back\\slash", "Missing", "_under", "서울"]
NAME = "<script>$a_$"


@pytest.fixture(scope="module")
def awkward():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"지역": LEVELS * 30, NAME: rng.normal(size=270), "나이": rng.integers(20, 70, 270)})
    data["y"] = data[NAME] + (data["지역"] == "<b>x") * 3 + rng.normal(size=270)
    linear, logistic = mk.ols("y ~ .", data), mk.logit("I(y > 0) ~ .", data, firth=True)
    prose = '## <i>Notes</i>\n\n<img src="http://127.0.0.1:9/a.png">'
    prose += " ![plan](http://127.0.0.1:9/b.png) [x](javascript:alert(1))"
    items = [
        prose,
        mk.profile("y ~ .", data),
        linear,
        logistic,
        ("<u>Rows</u>", data[:9]),
        mk.plot(linear, "residuals"),
    ]
    return mk.report(*items, title="<em>주택</em>")


def test_the_page_stands_alone_and_text_stays_text(open_report, awkward):
    page = open_report(awkward)
    assert page.complaints == []
    assert page.title() == "<em>주택</em>"
    assert page.locator("script, img, i, u, em, td b, th b, a[href^=javascript]").count() == 0
    wanted = {*LEVELS, NAME, "나이"}
    assert wanted <= set(page.locator("tbody th").all_text_contents())
    assert wanted <= {text.replace("\u200b", "") for text in page.locator("svg text").all_text_contents()}


def test_links_and_ids_hold_together(open_report, awkward):
    page = open_report(awkward)
    ids = page.eval_on_selector_all("[id]", "all => all.map(each => each.id)")
    assert len(ids) == len(set(ids))
    assert set(re.findall(r'(?:href="|url\()#([^")]+)', awkward.html)) <= set(ids)
    headings = page.locator("h2").all_text_contents()
    assert (headings[0], headings[-1]) == ("Key findings", "How this was made")
    page.get_by_role("link", name="How this was made").click()
    assert page.locator("#method").bounding_box()["y"] < 900


@pytest.mark.parametrize("width", [360, 1280])
def test_nothing_overflows_or_shrinks_away(open_report, awkward, width):
    page = open_report(awkward, width)
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    texts = page.eval_on_selector_all(
        "svg text",
        """all => all.map(text => {
            const own = text.getBoundingClientRect(), box = text.closest("svg").getBoundingClientRect();
            const spill = Math.max(box.left - own.left, own.right - box.right,
                                   box.top - own.top, own.bottom - box.bottom);
            const matrix = text.getScreenCTM();
            const size = parseFloat(getComputedStyle(text).fontSize) * Math.hypot(matrix.a, matrix.b);
            return [text.textContent, spill, size];
        })""",
    )
    assert [text for text, spill, size in texts if spill > 1.5 or size < 7] == []


def test_tables_fit_a_printed_page(open_report, awkward):
    page = open_report(awkward, 670)
    page.emulate_media(media="print")
    assert page.evaluate("document.documentElement.scrollWidth") <= 670
    assert page.pdf(format="A4").startswith(b"%PDF")


@pytest.mark.slow
def test_a_rerun_in_a_new_process_gives_the_same_bytes(tmp_path):
    script = (
        "import sys, modelkit as mk; data = mk.datasets.load('housing');"
        "mk.report(mk.logit('CHAS ~ RM + I(RAD > 4) + NOX', data), mk.profile('MEDV ~ RM', data)).save(sys.argv[1])"
    )
    for seed in "12":
        subprocess.run(
            [sys.executable, "-c", script, tmp_path / f"{seed}.html"],
            env=os.environ | {"PYTHONHASHSEED": seed},
            check=True,
        )
    assert (tmp_path / "1.html").read_bytes() == (tmp_path / "2.html").read_bytes()


def test_the_same_figure_gives_the_same_bytes_twice(housing):
    own = Figure()
    own.add_subplot().plot([1, 2])
    figures = own, mk.plot(mk.ols("MEDV ~ RM", housing), "residuals")
    assert mk.report(*figures).html == mk.report(*figures).html


def words(report):
    return " ".join(re.sub(r"<style.*?</style>|<svg.*?</svg>|<[^>]+>", " ", report.html, flags=re.DOTALL).split())


def test_the_page_shows_the_findings_and_the_method(housing):
    housing.loc[:2, "AGE"] = np.nan
    fit = mk.ols("MEDV ~ LSTAT + TAX + AGE", housing)
    text = words(mk.report(fit))
    for finding in section_of(fit, []).findings:
        assert finding in html.unescape(text).replace("−", "-")
    assert f"Rows used 503 of 506 Rows dropped {fit.notes[0]}" in text
    assert f"modelkit {mk.__version__}" in text


def test_checks_given_separately_are_not_shown_twice(housing):
    fit = mk.ols("MEDV ~ RM", housing)
    assert (
        words(mk.report(fit, mk.diagnose(fit))).count("Largest VIF") == words(mk.report(fit)).count("Largest VIF") == 1
    )


def test_the_size_does_not_grow_with_the_rows():
    data = pd.DataFrame(np.random.default_rng(0).normal(size=(300_000, 3)), columns=["y", "a", "b"])
    assert len(mk.report(mk.ols("y ~ a + b", data), mk.logit("I(y > 0) ~ a", data), data).html) < 3e6


@pytest.mark.parametrize(
    ("formula", "rows"),
    [
        ("y ~ 1", 12),
        ("y ~ x", 3),
        ("y ~ x - 1", 12),
        ("y ~ g - 1", 12),
        ("x ~ I(2 * x)", 12),
        ("y ~ x + I(2 * x) + one", 12),
        ("y ~ day", 12),
        ("y ~ day * g", 12),
        ("b ~ 1", 12),
        ("b ~ g", 12),
        ("b ~ x - 1", 12),
    ],
)
def test_unusual_models_get_a_report(formula, rows):
    rng = np.random.default_rng(2)
    data = pd.DataFrame({"y": rng.normal(size=12), "x": rng.normal(size=12), "g": list("ab") * 6, "one": "same"})
    data = data.assign(b=[0, 0, 1] * 4, day=pd.date_range("2024-01-01", periods=12, freq="W"))[:rows]
    assert not re.search(r"\bnan\b", words(mk.report(mk.fit(formula, data), mk.profile(formula, data))))


def test_a_report_cannot_overwrite_data(tmp_path):
    with pytest.raises(mk.ModelkitError, match=r"ends in \.html"):
        mk.report("Text").save(tmp_path / "loans.csv")
    with pytest.raises(mk.ModelkitError, match="got a list"):
        mk.report(["Text"])


def test_a_huge_frame_is_cut_both_ways_and_says_so():
    page = mk.report(pd.DataFrame(np.zeros((1001, 101)))).html
    assert page.count("<td") == 1000 * 99
    assert "Only the first 1,000 of 1,001 rows are shown. Only the first 100 of 101 columns are shown." in page


def test_a_search_and_its_model_give_their_notes_once(housing):
    found = mk.select("MEDV ~ RM + LSTAT", housing, progress=False)
    for items in [(found,), (found, found.best)]:
        assert html.unescape(mk.report(*items, brief=True).html).count(OPTIMISTIC()) == 1


@pytest.mark.parametrize("findings", [True, ["fine", 3]])
def test_findings_must_be_sentences(findings):
    with pytest.raises(mk.ModelkitError, match="findings= takes"):
        mk.report("Text", findings=findings)
