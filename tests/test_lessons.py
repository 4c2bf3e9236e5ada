"""The lessons' solutions pass their checks, wrong answers do not, and the sliders work."""

import contextlib
import io
import json
import re

import pytest
from helpers import ROOT
from matplotlib import pyplot as plt

FOLDER = ROOT / "nbs" / "lessons"
LESSONS = sorted(FOLDER.glob("0[1-6]_*.ipynb"))
SOLUTION = re.compile(r"<details>\n<summary>Solution (\S+)</summary>\n\n```python\n(.*?)```", re.S)

# Typical slips, as edits to a solution: (right text, wrong text, words of the hint that it earns).
SLIPS = {
    "1.1": [("np.ceil", "np.floor", "not down"), ("int(np.ceil(", "((", "whole trials")],
    "1.2": [
        ("1 - (1 - q) ** (1 / k)", "q ** (1 / k)", "largest of k"),
        ("(1 - q) **", "q **", "1 - q"),
        (")) - 1]", ")) - 2]", "exceeds y"),
    ],
    "1.3": [("np.sort(scores)", "scores", "sorted"), ("np.diff(cdf)", "cdf[1:]", "jumps")],
    "1.4": [
        (") > est", ") >= est", "a tie"),
        ("return k", "return k - 1", "start at 1"),
        ("51", "11", "1 to 50"),
    ],
    "2.1": [("(1 - confidence)", "confidence", "upper"), ("ence) **", "ence) / n **", "u ** n")],
    "2.2": [("np.sort(samples, axis=1)", "samples", "sort"), (".all(axis=1)", "", "pointwise")],
    "2.3": [("(i - 1) / n", "i / n", "just below"), ("log(2 /", "log(1 /", "two sides")],
    "2.4": [("np.log(0.5) / np.log(lower[-1])", "-np.log2(lower[-1])", "upside down")],
    "3.1": [
        ("np.mean", "np.median", "not the median"),
        (" / np.mean(costs)", "", "are trials"),
        ("seconds / np.mean(costs)", "np.ceil(seconds / np.mean(costs))", "without rounding"),
    ],
    "3.2": [
        ("np.where(np.isnan(scores), 0, scores)", "scores[~np.isnan(scores)]", "dropping"),
        ("0, scores", "np.nanmin(scores), scores", "by 0"),
        ("np.where(np.isnan(scores), 0, scores)", "scores", "raised ValueError"),
    ],
    "3.3": [("np.ceil", "np.floor", "not down")],
    "3.4": [
        ("1 - (1 - confidence) / looks", "confidence ** (1 / looks)", "independent"),
        ("1 - (1 - confidence)", "confidence", "share out the error"),
    ],
    "4.1": [
        ("(len(scores) + 1)", "len(scores)", "n + 1."),
        ("np.inf", "max(scores)", "too few"),
        ("np.ceil", "np.round", "ceil("),
        ("np.ceil(", "1 + np.floor(", "ceil("),
    ],
    "4.2": [("beta.cdf", "beta.sf", "reaching"), ("n + 1 - r", "n - r", "add up")],
    "4.3": [(" * new_scales", "", "multiply"), ("abs(errors)", "errors", "signs")],
    "4.4": [("true_scores[labels == label]", "true_scores", "marginal")],
    "5.1": [("[0]", "[1]", "in turn"), ("accuracies[mean", "1 - alpha  # ", "half of all")],
    "5.2": [
        ("abs(", "(", "absolute value"),
        (".max()", ".mean()", "every score"),
        ("np.append(train_scores, test_scores)", "train_scores", "either sample"),
    ],
    "5.3": [("p <= a", "False", "only for p"), ("-n_cal *", "-n_alpha *", "KL(a, p)")],
    "5.4": [("np.log(models)", "0", "a price"), ("np.log(", "np.log2(", "count n_tr")],
    "6.1": [("level(r, n_cal)", "1 - alpha", "unlimited")],
    "6.2": [
        ("<=", "<", "equals"),
        (".sum(axis=1)", "", "before you average"),
        (
            "cpopda.conformal_threshold(",
            "(lambda s, a: np.quantile(s, 1 - a, method='higher'))(",
            "calibrate on",
        ),
    ],
    "6.3": [(" ** candidates", "", "beforehand"), ("beta.sf", "beta.cdf", "only if all do")],
}


def cells(path, kind):
    found = json.loads(path.read_text(encoding="utf-8"))["cells"]
    return ["".join(cell["source"]) for cell in found if cell["cell_type"] == kind]


def solutions(path):
    return dict(SOLUTION.findall("\n".join(cells(path, "markdown"))))


def run(code, names):
    """Run code in a copy of the lesson's names, and return the copy."""
    names = dict(names)
    exec(code, names)
    return names


def assert_exercise_works(number, solution, names):
    check, name = names["check"], re.match(r"def (\w+)", solution)[1]
    starter = check(number, names[name])
    assert not starter and "not attempted yet" in repr(starter)
    verdict = check(number, run(solution, names)[name])
    assert verdict, verdict
    definition = solution.split("\n\n\n")[0]
    for right, wrong, hint in SLIPS[number]:
        assert right in definition, number
        verdict = check(number, run(definition.replace(right, wrong), names)[name])
        assert not verdict and hint in repr(verdict), verdict


def assert_sliders_work(cell, names):
    """Move each slider to both of its ends. The widget would swallow an error, so draw directly."""
    widget = eval(cell, names)
    start = {slider.description: slider.value for slider in widget.kwargs_widgets}
    for slider in widget.kwargs_widgets:
        for end in (slider.options[0], slider.options[-1]):
            with contextlib.redirect_stdout(io.StringIO()) as printed:
                widget.f(**start | {slider.description: end})
            assert plt.get_fignums() or printed.getvalue()
            plt.close("all")


@pytest.fixture
def student(monkeypatch):
    """Work in the lessons' folder, with no data set."""
    monkeypatch.syspath_prepend(FOLDER)
    monkeypatch.delenv("CPOPDA_DATA", raising=False)
    monkeypatch.setattr(plt, "show", lambda: None)


@pytest.mark.parametrize("path", LESSONS, ids=lambda path: path.stem)
def test_lesson(path, student):
    code = cells(path, "code")
    (widget,) = [cell for cell in code if cell.startswith("#| hide\n#| eval: false\nsliders(")]
    names = run("\n".join(cell for cell in code if cell != widget), {})
    plt.close("all")
    checked = re.findall(r'^check\("(\S+)"', "\n".join(code), re.M)
    assert checked == list(solutions(path)) and len(checked) in (3, 4)
    for number, solution in solutions(path).items():
        assert_exercise_works(number, solution, names)
    assert_sliders_work(widget, names)


def test_every_check_has_an_exercise(student):
    from exercises import EXERCISES

    assert [number for path in LESSONS for number in solutions(path)] == list(EXERCISES)


@pytest.mark.parametrize("answer", [None, "59", [1, [2]], float("nan"), {}, (4, 4)], ids=repr)
def test_an_odd_answer_gets_a_hint(answer, student):
    from exercises import check

    verdict = check("1.1", lambda share, chance: answer)
    assert not verdict and "Hint:" in repr(verdict)


@pytest.mark.parametrize(
    ("relation", "true", "false"),
    [("==", 0.51, 0.6), (">=", 0.51, 0.6), ("<=", 0.49, 0.4), ("<", 0.6, 0.51), (">", 0.4, 0.49)],
)
def test_confirm_rejects_a_false_claim(relation, true, false, student):
    from course import confirm

    confirm([True, False] * 500, relation, true)
    with pytest.raises(AssertionError, match="of 1,000 runs is not"):
        confirm([True, False] * 500, relation, false)


@pytest.mark.parametrize("path", LESSONS, ids=lambda path: path.stem)
def test_no_widget_is_saved(path):
    assert "vnd.jupyter.widget" not in path.read_text(encoding="utf-8")
