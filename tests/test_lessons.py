"""The lessons' checks judge answers rightly, their solutions pass, and the sliders work."""

import contextlib
import io
import json
import re
import time
from dataclasses import replace

import numpy as np
import pytest
from helpers import ROOT, run_cell
from lesson_answers import ALSO_WRONG, RIGHT, WRONG
from lesson_mutants import CASES, mutants
from matplotlib import pyplot as plt
from scipy import stats

import cpopda

FOLDER = ROOT / "nbs" / "lessons"
LESSONS = sorted(FOLDER.glob("0[1-8]_*.ipynb"))
SOLUTION = re.compile(r"<details>\n<summary>Solution (\S+)</summary>\n\n```python\n(.*?)```", re.S)
each_lesson = pytest.mark.parametrize("path", LESSONS, ids=lambda path: path.stem)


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


def seen(cell, names):
    """Run a cell, and return what it prints, shows and draws."""
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        shown = run_cell(cell, names)
    axes = [ax for number in plt.get_fignums() for ax in plt.figure(number).axes]
    drawn = [line.get_xydata().tobytes() for ax in axes for line in ax.lines]
    drawn += [ax.dataLim.get_points().tobytes() for ax in axes]
    plt.close("all")
    return printed.getvalue(), shown, drawn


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
def exercises(monkeypatch):
    """Work in the lessons' folder, with no data set."""
    monkeypatch.syspath_prepend(FOLDER)
    monkeypatch.delenv("CPOPDA_DATA", raising=False)
    monkeypatch.setattr(plt, "show", lambda: None)
    import exercises

    return exercises


def accepted_mutants(number, name, solution, names, exercises, monkeypatch):
    """Yield each small change to the solution that passes, though it is wrong on some case."""
    import marking

    right, exercise = run(solution, names)[name], exercises.EXERCISES[number]
    start = time.process_time()
    assert exercises.check(number, right)
    enough = 0.02 + 2 * (time.process_time() - start)  # many mutants loop for ever
    changes = list(mutants(solution, name, names))
    with monkeypatch.context() as patch:
        patch.setattr(marking, "SECONDS", enough)
        passed = [each for each in changes if marking.mark(replace(exercise, mistakes={}), each[1])]
    assert len(passed) < len(changes) / 2
    rng = np.random.default_rng(0)
    for case in (CASES[number](rng) for _ in range(150 if passed else 5)):
        expected = right(*case)
        assert marking.same(exercise.right(*case), expected, exercise.tolerance), case
        for change, mutant in passed.copy():
            if not marking.same(marking.in_time(mutant, case), expected, exercise.tolerance):
                passed.remove((change, mutant))
                yield f"{number} accepts this, which is wrong on {case}:\n{change}"


@each_lesson
@pytest.mark.filterwarnings("ignore::cpopda.GuaranteeWarning")  # from the random cases
def test_lesson(path, exercises, monkeypatch):
    """Run All, play with the sliders, go back over every cell, and then do the exercises."""
    code, names = cells(path, "code"), {}
    (widget,) = [cell for cell in code if cell.startswith("sliders(")]
    code.remove(widget)
    first = [seen(cell, names) for cell in code]
    assert_sliders_work(widget, names)
    for cell, before in reversed(list(zip(code, first, strict=True))):
        assert seen(cell, names) == before, f"this depends on what else has run:\n{cell}"

    checked = dict(re.findall(r'^check\("(\S+)", (\w+)\)', "\n".join(code), re.M))
    assert list(checked) == list(solutions(path)) and len(checked) in (3, 4)
    wrong = []
    for number, solution in solutions(path).items():
        name = checked[number]
        assert exercises.check(number, names[name]).message == "not attempted yet."
        wrong += accepted_mutants(number, name, solution, names, exercises, monkeypatch)
    assert not wrong, "\n".join(wrong)


@each_lesson
def test_a_student_sees_no_directive_and_no_hidden_test(path):
    text = path.read_text(encoding="utf-8")
    assert "#|" not in text and "vnd.jupyter.widget" not in text
    for cell in json.loads(text)["cells"]:
        if "hide" in cell["metadata"].get("nbdev", {}):
            assert cell["source"][0].startswith("sliders(")


def test_every_check_has_an_exercise_and_answers(exercises):
    numbers = [number for path in LESSONS for number in solutions(path)]
    assert numbers == list(exercises.EXERCISES) == list(RIGHT) == list(WRONG) == list(CASES)


@pytest.mark.parametrize("number", RIGHT)
def test_right_answers_pass(number, exercises):
    assert len(RIGHT[number]) >= 3
    for answer in RIGHT[number]:
        assert exercises.check(number, answer)


@pytest.mark.parametrize("number", WRONG)
def test_each_wrong_answer_gets_its_own_hint(number, exercises):
    hints = []
    for words, answer in WRONG[number].items():
        verdict = exercises.check(number, answer)
        assert not verdict and words in verdict.hint, words
        hints.append(verdict.hint.splitlines()[0])
    exercise = exercises.EXERCISES[number]
    assert sorted(hints) == sorted([*exercise.steps, *exercise.mistakes])


@pytest.mark.parametrize(("number", "words", "answer"), ALSO_WRONG)
def test_a_hint_is_about_the_part_that_is_wrong(number, words, answer, exercises):
    assert words in exercises.check(number, answer).hint


@pytest.mark.parametrize(
    "loop",
    [
        "while cpopda.beta_pac_bayes(n, delta=delta, kl=np.log(models)) > gap: n += 1",
        "while n > 0:\n        try: n += 1\n        except ValueError: pass",
    ],
)
def test_a_check_stops_an_endless_loop(loop, exercises, monkeypatch):
    monkeypatch.setattr("marking.SECONDS", 0.05)
    code = f"def answer(gap, models, delta):\n    n = 1\n    {loop}"
    verdict = exercises.check("5.4", run(code, {"np": np, "cpopda": cpopda})["answer"])
    assert not verdict and "did not end" in verdict.message and "sqrt(n_tr)" in verdict.hint


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("pass", "no `return`"),
        ("return np.ones(2)", "one number"),
        ("return np.random.default_rng().random()", "changes from call to call"),
        ("return n", "reads `n` from the notebook"),
        ("return shore", "not defined"),
        *((f"return {odd}", "miss the top") for odd in ("'many'", "[1, [2]]", "np.nan", "1 / 0")),
    ],
)
def test_a_slip_that_any_exercise_allows_gets_a_hint(body, words, exercises):
    answer = run(f"def answer(share, chance): {body}", {"np": np, "n": 48})["answer"]
    verdict = exercises.check("1.1", answer)
    assert not verdict and words in verdict.hint


def test_check_prints_its_verdict_wherever_it_is_called(exercises, capsys):
    exercises.check("3.4", lambda confidence, looks: confidence / looks)
    assert capsys.readouterr().out.splitlines() == [
        "Exercise 3.4: not yet.",
        "<lambda>(0.8, 4) gave 0.2, not 0.95.",
        "Hint: share out the error, 1 - confidence, and not the confidence.",
    ]


def test_check_explains_a_wrong_call(exercises):
    with pytest.raises(ValueError, match="no exercise"):
        exercises.check("1.9", max)
    with pytest.raises(TypeError, match="function itself"):
        exercises.check("1.1", 59)


@pytest.mark.parametrize(
    ("relation", "true", "false"),
    [("==", 0.51, 0.6), (">=", 0.51, 0.6), ("<=", 0.49, 0.4), ("<", 0.6, 0.51), (">", 0.4, 0.49)],
)
def test_confirm_rejects_a_false_claim(relation, true, false, exercises):
    from course import confirm

    confirm([True, False] * 500, relation, true)
    with pytest.raises(AssertionError, match="of 1,000 runs is not"):
        confirm([True, False] * 500, relation, false)


def test_the_seed_slider_of_lesson_2_can_find_a_band_that_misses():
    assert "seed=range(30)" in "".join(cells(LESSONS[1], "code"))
    model, k = stats.beta(5, 2), np.geomspace(1, 100, 200)
    truth = model.ppf(0.5 ** (1 / k))
    curve = cpopda.tuning_curve(model.rvs(48, random_state=np.random.default_rng(25)))
    assert np.any((truth < curve.lower(k)) | (truth > curve.upper(k)))
