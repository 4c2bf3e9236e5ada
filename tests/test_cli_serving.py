"""`cpopda calibrate`, `predict` and `evaluate`, and the tables of predictions that they read."""

import io
import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import DATA, Margin

import cpopda
from cpopda import APS, LAC, RAPS, Lp
from cpopda.cli.main import main

CLASSES = ["=cat", "dog, big", "猫"]
COLUMNS = [f"p_{name}" for name in CLASSES]
CALIBRATE = ["calibrate", "rows.csv", "--target", "y", "--predictions", "p_*", "-o", "c.json"]
LAC_SCORE, NEW = ["--score", "lac"], ["c.json", "rows.csv", "--alpha", "0.2"]


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Run a command in an empty folder, and return what it printed."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, status=0):
        assert main(list(map(str, arguments))) == status, capsys.readouterr().err
        return capsys.readouterr()

    return run


@pytest.fixture
def rows(run):
    rng = np.random.default_rng(0)
    p = rng.dirichlet([1, 1, 1], 200)
    frame = pd.DataFrame(p, columns=COLUMNS).assign(
        id=[f"{i:04}" for i in rng.permutation(200)],
        y=[CLASSES[rng.choice(3, p=row)] for row in p],
        region=rng.choice(["NA", "EU", "7"], 200),
        w=rng.random(200),
        value=rng.normal(size=200),
        lower=-1 - rng.random(200),
        upper=1 + rng.random(200),
    )
    frame.to_csv("rows.csv", index=False)
    return frame


def table(text):
    return pd.read_csv(io.StringIO(text), dtype=str, keep_default_na=False)


def sets_in(text):
    return table(text)["set"].map(json.loads).tolist()


@pytest.mark.parametrize(
    ("flags", "score"),
    [
        ("zero_one", "zero_one"),
        ("lac --nonempty", LAC(nonempty=True)),
        ("aps --randomized", APS(randomized=True)),
        ("raps", RAPS()),
        ("raps --penalty 0.2 --free 0 --randomized", RAPS(penalty=0.2, free=0, randomized=True)),
    ],
)
def test_every_score_for_labels_gives_the_sets_of_the_library(run, rows, flags, score):
    run(*CALIBRATE, "--score", *flags.split(), "--seed", 1)
    expected = cpopda.calibrate(rows[COLUMNS], rows.y, score=score, classes=CLASSES, rng=1)
    found = run("predict", *NEW, "--seed", 2).out
    assert sets_in(found) == expected.predict_labels(rows[COLUMNS], 0.2, rng=2)
    size = run("size", *CALIBRATE[1:6], "--score", *flags.split(), "--json").out
    assert json.loads(size)["score"] == expected.to_dict()["score"]


@pytest.mark.parametrize(
    ("flags", "score", "columns"),
    [
        ("absolute", "absolute", ["w"]),
        ("lp --power 3", Lp(3), ["w"]),
        ("normalized", "normalized", ["lower", "upper"]),
        ("cqr", "cqr", ["lower", "upper"]),
    ],
)
def test_every_score_for_intervals_gives_those_of_the_library(run, rows, flags, score, columns):
    options = ["--score", *flags.split(), "--bounds", -9, "inf", "--strata", "region"]
    run(*CALIBRATE, "--target", "value", "--predictions", *columns, *options)
    found = table(run("predict", *NEW, "--strata", "region").out).iloc[:, -2:]
    expected = cpopda.calibrate(
        rows[columns], rows.value, score=score, bounds=(-9, None), strata=rows.region
    ).predict_set(rows[columns], 0.2, strata=rows.region)
    assert found.map(float).to_numpy().tolist() == expected.tolist()
    assert found.columns[0] == ("conformal_lower" if columns == ["w"] else "lower")


@pytest.mark.parametrize(
    ("made", "used"),
    [
        ("--strata class", ""),
        ("--strata region", "--strata region"),
        ("--weights w", "--weights w"),
        ("--strata region --weights w", "--strata region --weights w"),
    ],
)
def test_strata_and_weights_reach_the_library(run, rows, made, used):
    options = {"strata": rows.region if "region" in made else "class" if "class" in made else None}
    options["weights"] = rows.w if "weights" in made else None
    expected = cpopda.calibrate(rows[COLUMNS], rows.y, score="lac", classes=CLASSES, **options)
    run(*CALIBRATE, *LAC_SCORE, *made.split(), "--plot", "c.png")
    found = sets_in(run("predict", *NEW, *used.split()).out)
    assert found == expected.predict_labels(rows[COLUMNS], 0.2, **options)
    found = json.loads(run("evaluate", *NEW, "--target", "y", *used.split(), "--json").out)
    result = expected.evaluate(rows[COLUMNS], rows.y, 0.2, **options)
    assert found["coverage_by"] == result.coverage_by
    assert found["p_value"] == pytest.approx(result.p_value)


def test_ids_and_order_are_kept_and_names_stay_text(run, rows):
    run(*CALIBRATE, *LAC_SCORE)
    printed = run("predict", *NEW).out
    assert "200 rows" in run("predict", *NEW, "-o", "sets.csv").out
    assert Path("sets.csv").read_text("utf-8") == printed
    found = table(printed)
    assert list(found) == [*rows.columns[3:], "set", "set_size"]
    assert found.id.tolist() == rows.id.tolist() and found.region.tolist() == rows.region.tolist()
    assert found.lower.map(float).tolist() == rows.lower.tolist()
    assert not any(cell.startswith("=") for cell in found.to_numpy().ravel())
    assert list(table(run("predict", *NEW, "--keep", "id").out)) == ["id", "set", "set_size"]
    records = json.loads(run("predict", *NEW, "--json").out)["rows"]
    assert [record["set"] for record in records] == sets_in(printed)
    by_class = run("evaluate", *NEW, "--target", "y", "--strata", "class", "--format", "csv").out
    assert table(by_class)["class"].tolist() == ["(all)", "'=cat", *CLASSES[1:]]


def test_a_long_file_keeps_its_order_across_batches(run, rows):
    run(*CALIBRATE, *LAC_SCORE)
    header, body = run("predict", *NEW).out.split("\n", 1)
    first, lines = Path("rows.csv").read_text("utf-8").split("\n", 1)
    Path("rows.csv").write_text(f"{first}\n{lines * 210}", "utf-8")
    assert run("predict", *NEW).out == f"{header}\n{body * 210}"


def test_an_empty_batch_gives_a_header(run, rows):
    run(*CALIBRATE, *LAC_SCORE, "--strata", "region")
    rows[:0].to_csv("rows.csv", index=False)
    assert run("predict", *NEW, "--strata", "region", "--keep", "id").out == "id,set,set_size\n"


def test_groups_that_look_like_one_draw_a_warning(run, rows):
    rows.assign(region=["eu", *rows.region[1:]]).to_csv("rows.csv", index=False)
    assert "'EU', 'eu'" in run(*CALIBRATE, *LAC_SCORE, "--strata", "region").err


def test_columns_are_found_by_name_or_by_class(run, rows):
    run(*CALIBRATE, *LAC_SCORE)
    expected = sets_in(run("predict", *NEW).out)
    rows[COLUMNS[::-1]].to_csv("rows.csv", index=False)
    assert sets_in(run("predict", *NEW).out) == expected
    assert sets_in(run("predict", *NEW, "--predictions", "p_*").out) == expected
    cpopda.calibrate(rows[COLUMNS].to_numpy(), rows.y, score="lac", classes=CLASSES).save("c.json")
    assert "--predictions" in run("predict", *NEW, status=2).err
    assert sets_in(run("predict", *NEW, "--predictions", "p_*").out) == expected
    rows[COLUMNS[::-1]].set_axis(list("abc"), axis=1).to_csv("rows.csv", index=False)
    assert "--classes" in run("predict", *NEW, "--predictions", "*", status=2).err
    named = ["--predictions", "*", "--classes", *CLASSES[::-1]]
    assert sets_in(run("predict", *NEW, *named).out) == expected


def test_new_labels_and_groups_are_reported_by_line(run, rows):
    run(*CALIBRATE, *LAC_SCORE, "--strata", "region")
    rows.loc[3, "y"], rows.loc[5, "region"] = "eel", "Mars"
    rows.to_csv("rows.csv", index=False)
    out, err = run("evaluate", *NEW, "--target", "y", "--strata", "region", "--json")
    assert json.loads(out)["unforeseen"] == 1
    assert "line 5: 'y' is 'eel'" in err and "line 7: 'region' is 'Mars'" in err
    assert sets_in(run("predict", *NEW, "--strata", "region").out)[5] == CLASSES


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([*CALIBRATE, *LAC_SCORE, "--penalty", 1], "--penalty is for --score raps"),
        ([*CALIBRATE, "--score", "raps", "--penalty", -1], "at least 0"),
        ([*CALIBRATE, *LAC_SCORE, "--alpha", 10], "use 0.1"),
        ([*CALIBRATE, *LAC_SCORE, "--weights", "value"], "line"),
        ([*CALIBRATE, *LAC_SCORE, "--strata", "y"], "--strata class"),
        ([*CALIBRATE, *LAC_SCORE, "-o", "rows.csv"], "also an input"),
        ([*CALIBRATE, *LAC_SCORE, "-o", "absent/c.json"], "no folder"),
        (["predict", *NEW, "-o", "out.csv"], "Pass --strata."),
        (["predict", *NEW, "--strata", "region", "--weights", "w"], "Leave out --weights"),
        (["predict", *NEW, "--strata", "region", "--keep", "absent", "-o", "out.csv"], "absent"),
        (["predict", *NEW, "-o", "c.json"], "also an input"),
        (["predict", "rows.csv", "c.json", "--alpha", 0.1], "not a saved calibration"),
    ],
)
def test_a_mistake_gets_one_line_and_writes_nothing(run, rows, arguments, message):
    run(*CALIBRATE, *LAC_SCORE, "--strata", "region")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    out, err = run(*arguments, status=2)
    assert not out and message in err and err.count("\n") == 1
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_an_own_score_needs_python(run, rows):
    cpopda.calibrate(rows[COLUMNS], rows.y, score=Margin(), classes=CLASSES).save("c.json")
    assert "in Python" in run("predict", *NEW, status=2).err


@pytest.mark.parametrize(
    ("name", "classes", "scores"),
    [
        ("one_probability", (0, 1), [0.1, 0.1, 0.2, 0.4, 0.6]),
        ("brackets_in_labels", ("cat (a)", "dog"), [0.1, 0.2]),
        ("wide_brackets_in_labels", ("猫（小）", "犬"), [0.1, 0.2]),  # noqa: RUF001
    ],
)
@pytest.mark.parametrize("named", [False, True])
def test_small_files_that_went_wrong(run, name, classes, scores, named):
    shutil.copy(DATA / "predictions" / f"{name}.csv", "rows.csv")
    flags = [*LAC_SCORE, "--predictions", "p*", *["--classes", *classes] * named]
    err = run(*CALIBRATE, *flags).err
    assert ("probability of the label '1'" in err) == (name == "one_probability" and not named)
    loaded = cpopda.load_calibration("c.json")
    assert loaded.classes == classes and loaded.scores == pytest.approx(scores)
    assert sets_in(run("predict", *NEW, "--alpha", 0.5).out)[0] == [classes[classes == (0, 1)]]
    size = json.loads(run("size", *CALIBRATE[1:4], *flags, "--json").out)
    assert size["classes"] == list(map(str, classes))


@pytest.mark.parametrize(
    ("header", "labels"),
    [
        ("p_grade_a,p_grade_b", ("grade_a", "grade_b")),
        ("big cat prob,old cat prob", ("big cat", "old cat")),
        ("p(cat (a)),p(dog (a))", ("cat (a)", "dog (a)")),
        ("pcat,pcow", ("cat", "cow")),
        ("p_1.5,p_1.7", ("1.5", "1.7")),
        ("class 10,class 11", ("class 10", "class 11")),
    ],
)
def test_class_names_may_share_a_prefix_or_a_suffix(run, header, labels):
    Path("rows.csv").write_text(f"y,{header}\n{labels[1]},0.25,0.75\n{labels[0]},0.5,0.5\n")
    run(*CALIBRATE, *LAC_SCORE, "--predictions", "*")
    loaded = cpopda.load_calibration("c.json")
    assert loaded.classes == labels and loaded.scores.tolist() == [0.25, 0.5]


@pytest.mark.parametrize(
    ("typed", "saved"),
    [
        (["02139", "94110"], ["02139", "94110"]),
        (["7", "other"], ["7", "other"]),
        (["1.0", "1.10"], ["1.0", "1.10"]),
        (["-1", "2.0"], [-1, 2]),
    ],
)
def test_names_are_all_integers_or_all_text_whatever_a_later_file_holds(run, typed, saved):
    header, (a, b) = f"y,zip,p_{typed[0]},p_{typed[1]}\n", typed
    Path("rows.csv").write_text(header + f"{a},{a},0.9,0.1\n{b},{b},0.4,0.6\n" * 10)
    run(*CALIBRATE, *LAC_SCORE, "--strata", "zip")
    loaded = cpopda.load_calibration("c.json")
    assert list(loaded.classes) == list(loaded.strata) == saved
    assert loaded.predict_labels([[0.3, 0.7]] * 2, 0.2, strata=saved) == [[], saved[1:]]
    Path("rows.csv").write_text(header + f"{b},{b},0.3,0.7\n")
    out, err = run("predict", *NEW, "--strata", "zip")
    assert sets_in(out) == [saved[1:]] and not err
    Path("rows.csv").write_text(header + f"{b},{b},0.3,0.7\n{b},5,0.3,0.7\n")
    found = json.loads(run("evaluate", *NEW, "--target", "y", "--strata", "zip", "--json").out)
    assert {row["group"] for row in found["by_group"]} == {saved[1], type(saved[1])(5)}
    assert [(row["class"], row["coverage"]) for row in found["by_class"]] == [(saved[1], 1)]


def test_saved_groups_that_are_spelled_alike_stay_apart(run):
    groups = ["1", "1.0"] * 9
    cpopda.calibrate([0] * 18, [1, 2] * 9, score="absolute", strata=groups).save("c.json")
    Path("rows.csv").write_text("m,g\n0,1\n0,1.0\n")
    found = table(run("predict", *NEW, "--predictions", "m", "--strata", "g").out)
    assert found.upper.map(float).tolist() == [1, 2]


def test_an_ending_that_promises_another_format_is_refused(run, rows):
    run(*CALIBRATE, *LAC_SCORE)
    for name in ("out.feather", "out.XLSX", "out.json", "out.tsv", "out.csv.gz"):
        assert "End the name in .csv" in run("predict", *NEW, "-o", name, status=2).err
    for name in ("out.csv", "out.pkl"):
        assert "End the name in .json" in run(*CALIBRATE, *LAC_SCORE, "-o", name, status=2).err
    assert not list(Path().glob("out*"))
    for name in ("out.CSV", "out.txt", "out", "out.csv.tmp"):
        run("predict", *NEW, "-o", name)
        assert len(pd.read_csv(name)) == 200
