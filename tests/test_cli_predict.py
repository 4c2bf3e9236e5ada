"""`cpopda predict` gives each row its own answer, and copies its id as it was stored."""

import json
import shutil
from datetime import datetime, timezone
from decimal import Decimal
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pytest
from helpers import DATA
from pyarrow import parquet

import cpopda
from cpopda.cli.main import main

LONG = 1234567890123456789
IDS = ["-Kx9aZ", "@ann", "007", "=1+1", "a\nb", "-1.5", ""]


@pytest.fixture
def predict(tmp_path, monkeypatch, capsys):
    """Run the command with a calibration whose intervals reach 8 either side of `guess`."""
    monkeypatch.chdir(tmp_path)
    guesses = pd.DataFrame({"guess": [0] * 9})
    cpopda.calibrate(guesses, range(1, 10), score="absolute").save("c.json")

    def predict(file, *flags, status=0):
        found = main(["predict", "c.json", file, "--alpha", "0.2", *flags])
        printed = capsys.readouterr()
        assert found == status, printed.err
        return printed

    return predict


def lines(name):
    return [json.loads(x, parse_constant=pytest.fail) for x in Path(name).read_text().splitlines()]


@pytest.mark.parametrize("writer", ["arrow", "pandas"])
def test_long_ids_beside_a_null_are_not_rounded(predict, writer):
    ids = [LONG, None, LONG + 1]
    if writer == "arrow":
        parquet.write_table(pa.table({"id": ids, "guess": [0, 1, 2]}), "in.parquet")
    else:
        pd.DataFrame({"id": pd.array(ids, "Int64"), "guess": [0, 1, 2]}).to_parquet("in.parquet")
    rows = predict("in.parquet").out.split()
    assert rows[1:] == [f"{LONG},-8.0,8.0", ",-7.0,9.0", f"{LONG + 1},-6.0,10.0"]
    assert [row["id"] for row in json.loads(predict("in.parquet", "--json").out)["rows"]] == ids
    found = cpopda.read_trials("in.parquet", metric="guess", minimize=True, where={"id": LONG})
    assert found.scores.tolist() == [0]


def test_parquet_columns_keep_their_types(predict):
    noon = datetime(2026, 1, 2, 12, tzinfo=timezone.utc)
    kept = {
        "id": pa.array([2**64 - 1, None], pa.uint64()),
        "name": ["@ann", None],
        "when": pa.array([noon, None], pa.timestamp("ns", "UTC")),
        "price": [Decimal("1.10"), None],
        "tags": [["a"], []],
    }
    parquet.write_table(pa.table(kept | {"guess": [0, 1]}), "in.parquet")
    for name in ("out.parquet", "out.jsonl"):
        assert not predict("in.parquet", "-o", name).err
    found = parquet.read_table("out.parquet")
    assert found.select(list(kept)).equals(parquet.read_table("in.parquet").select(list(kept)))
    assert found["upper"].to_pylist() == [8, 9]
    first = [2**64 - 1, "@ann", "2026-01-02 12:00:00+00:00", "1.10", ["a"], -8, 8]
    assert [list(row.values()) for row in lines("out.jsonl")] == [first, [None] * 4 + [[], -7, 9]]
    assert predict("in.parquet").out.splitlines()[2] == ",,,,[],-7.0,9.0"


def test_csv_counts_the_cells_that_it_changes_and_other_formats_change_none(predict):
    pd.DataFrame({"id": IDS, "guess": range(7)}).to_csv("in.csv", index=False)
    assert "Changed 4 cells" in predict("in.csv").err
    assert json.loads(predict("in.csv", "-o", "out.csv", "--json").out)["n_changed"] == 4
    assert not predict("in.csv", "--keep").err
    for name in ("out.jsonl", "out.parquet"):
        assert not predict("in.csv", "-o", name).err
    right = [{"id": name, "lower": row - 8, "upper": row + 8} for row, name in enumerate(IDS)]
    assert lines("out.jsonl") == parquet.read_table("out.parquet").to_pylist() == right


def test_what_a_format_cannot_hold(predict):
    Path("in.jsonl").write_text(f'{{"id": {2**70}, "guess": 0}}\n{{"id": "a", "guess": 1}}\n')
    predict("in.jsonl", "-o", "out.parquet")
    assert parquet.read_table("out.parquet")["id"].to_pylist() == [str(2**70), "a"]
    predict("in.jsonl", "-o", "out.jsonl", "--alpha", "0.01")
    assert lines("out.jsonl")[0] == {"id": 2**70, "lower": "-inf", "upper": "inf"}
    Path("in.csv").write_text("id,id,guess\n1,2,3\n")
    assert "several columns named 'id'" in predict("in.csv", "-o", "new.jsonl", status=2).err


@pytest.mark.parametrize("rows", [0, 7])
@pytest.mark.parametrize("source", ["in.csv", "in.parquet"])
def test_sets_stay_with_their_rows_across_batches(predict, monkeypatch, rows, source):
    monkeypatch.setattr("cpopda.cli.writing.BATCH", 2)
    sure = pd.DataFrame({"a": [0.9] * 9, "b": 0.1})
    cpopda.calibrate(sure, ["a"] * 9, score="lac", classes=["a", "b"]).save("c.json")
    frame = pd.DataFrame({"id": list("tuvwxyz"), "a": [0.5, 0.5, 1, 0, 0.5, 0, 1]})[:rows]
    getattr(frame.assign(b=1 - frame.a), f"to_{source[3:]}")(source, index=False)
    right = [(x, {1: ["a"], 0: ["b"]}.get(a, [])) for x, a in zip(frame.id, frame.a, strict=True)]
    for name in ("out.jsonl", "out.parquet"):
        predict(source, "-o", name)
    for found in (lines("out.jsonl"), parquet.read_table("out.parquet").to_pylist()):
        assert [(row["id"], row["set"]) for row in found] == right


@pytest.mark.parametrize(
    ("text", "place"),
    [
        ("id,guess\n1,0\n,\n3,0\n", "line 3"),
        ("id,guess\n\n,\n3,0\n", "line 3"),
        ("id\tguess\n1\t0\n\t\n3\t0\n", "line 3"),
        ("id,guess\n1,0\n# 2,\n3,0\n", "line 3"),
        ("guess\n1\n\n3\n", "line 3"),
        ('guess\n1\n""\n3\n', "line 3"),
        ("id,guess\n" + "1,0\n" * 200 + ",\n3,0\n", "line 202"),
        ('[["id", "guess"], [1, 0], [null, null], [3, 0]]', "record 3"),
        (None, "row 3"),
    ],
    ids=lambda text: str(text)[:20],
)
def test_a_row_with_no_predictions_is_refused(predict, text, place):
    if text:
        Path("in").write_text(text)
    else:
        with open("in", "wb") as file:
            pd.DataFrame({"id": [1, None, 3], "guess": [0, None, 0]}).to_excel(file, index=False)
    assert place in predict("in", "-o", "out.csv", status=2).err
    assert not Path("out.csv").exists()


def test_blank_lines_that_move_no_row_are_skipped(predict):
    for text in (
        "Title,\n,\nid,guess\n1,0\n\n3,1\n\n",
        "guess\n0\n1\n\n",
        "id,guess\n1,0\n3,1\n,\n",
    ):
        Path("in.csv").write_text(text)
        out, err = predict("in.csv", "--keep")
        assert out.split() == ["lower,upper", "-8.0,8.0", "-7.0,9.0"]
        assert ("empty from line 4 on" in err) == text.endswith(",\n") == bool(err)


@pytest.mark.parametrize("names", ["abc", "012", "122"])
def test_zero_one_takes_a_column_of_predicted_labels(predict, capsys, names):
    shutil.copyfile(DATA / "predictions" / "hard_labels.csv", "in.csv")
    pd.read_csv("in.csv").replace(dict(zip("abc", names, strict=True))).to_csv("in.csv")
    flags = ["in.csv", "--target", "truth", "--predictions", "guess", "--score", "zero_one"]
    assert main(["size", *flags]) == main(["calibrate", *flags, "-o", "c.json"]) == 0
    loaded = cpopda.load_calibration("c.json")
    assert loaded.threshold(0.2) == 0 and loaded.scores.sum() == (names != "122")
    Path("in.csv").write_text(f"id,guess\n7,{names[0]}\n")
    capsys.readouterr()
    for named in ([], ["--predictions", "guess"]):
        [row] = json.loads(predict("in.csv", "--json", *named).out)["rows"]
        assert list(map(str, row["set"])) == [names[0]] and row["id"] == "7"
