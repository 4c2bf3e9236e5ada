"""Saved calibrations: the same sets, a clear error, or nothing written."""

import hashlib
import json

import numpy as np
import pytest
from helpers import DATA, Margin
from hypothesis import given
from hypothesis import strategies as st

import cpopda
from cpopda import APS, LAC, RAPS, Lp, calibrate, load_calibration

pytestmark = pytest.mark.filterwarnings("ignore::cpopda.GuaranteeWarning")
FIXTURES = DATA / "calibrations"
P, Y = [[0.75, 0.25], [0.5, 0.5], [0.125, 0.875]], [0, 0, 1]


class Power(cpopda.IntervalScore):
    def __init__(self, power, least=0):
        self.power, self.least = power, least

    def target_scores(self, predictions, y):
        if (y < self.least).any():
            raise RuntimeError("too small")
        return abs(y - predictions) ** self.power

    def interval(self, predictions, threshold):
        half = threshold ** (1 / self.power)
        return predictions - half, predictions + half


class Surprise(cpopda.LabelScore):
    def label_scores(self, probabilities, noise):
        with np.errstate(divide="ignore"):
            return -np.log(probabilities)


def refuse(constant):
    raise AssertionError(f"{constant} is not JSON")


def resealed(document):
    """Give a document the checksum that the page on the format describes."""
    rest = {key: value for key, value in document.items() if key != "sha256"}
    text = json.dumps(rest, sort_keys=True, separators=(",", ":"))
    return json.dumps(rest | {"sha256": hashlib.sha256(text.encode()).hexdigest()})


@pytest.mark.parametrize("extras", [(), ("strata",), ("weights",), ("strata", "weights")])
@pytest.mark.parametrize(
    "score",
    [
        *("zero_one", "lac", "aps", "absolute", "normalized", "cqr", Lp(0.3), LAC(nonempty=True)),
        *(APS(randomized=np.True_), RAPS(penalty=0.3, free=2, randomized=True), Margin(), Power(2)),
    ],
)
def test_a_loaded_calibration_gives_the_same_bits(score, extras, tmp_path):
    rng, path = np.random.default_rng(0), tmp_path / "c.json"
    if score in ("zero_one", "lac", "aps") or isinstance(score, cpopda.LabelScore):
        options = {"classes": [1, "1", None, 2.5, "猫\n"]}
        predictions, y = rng.dirichlet(np.ones(5), 40), options["classes"] * 8
    else:
        options, y = {"bounds": (0, None), "clip": False}, rng.random(40).round(1)
        predictions = np.sort(rng.random((40, 2 if score in ("normalized", "cqr") else 1)))
    used = {"strata": ["a", 7] * 20, "weights": rng.random(40)}
    used = {name: used[name] for name in extras}
    original = calibrate(predictions, y, score=score, **options, **used)
    original.save(path)
    json.loads(path.read_text(), parse_constant=refuse)
    loaded = load_calibration(path, score=score if isinstance(score, Margin | Power) else None)
    assert repr(loaded) == repr(original) and repr(loaded.classes) == repr(original.classes)
    for alpha in np.arange(1, 41) / 41:
        sets = [x.predict_set(predictions, alpha, rng=1, **used) for x in (original, loaded)]
        assert sets[0].tobytes() == sets[1].tobytes()


def test_version_1_loads_for_good():
    """These files are never regenerated."""
    by_class = load_calibration(FIXTURES / "version_1_classes.json")
    assert by_class.threshold(0.5) == {"cat": 0.0, "dog": 0.75}
    assert by_class.predict_labels([[0.7, 0.3], [0.4, 0.6]], 0.5) == [["cat", "dog"], ["dog"]]
    weighted = load_calibration(FIXTURES / "version_1_weighted_groups.json")
    ends = weighted.predict_set([0.8, 5, 5], 0.5, strata=["a", 2, 2], weights=[1, 1, 9])
    raised = 0.5000000000000002  # 0.8 - 0.5 would miss the calibration target, 0.3
    assert ends.tolist() == [[0.8 - raised, 0.8 + raised], [2, 8], [0, np.inf]]
    own = load_calibration(FIXTURES / "version_1_own_score.json", score=Margin())
    assert own.predict_labels([[0.55, 0.45], [0.9, 0.1]], 0.2) == [[0, 1], [0]]


def test_an_own_score_must_come_back_as_it_was(tmp_path):
    path = tmp_path / "c.json"
    for saved, rows, others in [
        (Margin(), (P, Y), [Margin(3.0), Surprise(), "lac", Power(1)]),
        (Power(2), ([0, 0], [1, 2]), [Power(1), Margin()]),
        (Power(2, least=9), ([0, 0], [10, 20]), ["absolute"]),  # it refuses the made-up rows
        (Surprise(), ([[1, 0], [1, 0]], [0, 1]), [Margin()]),  # one score is infinite
    ]:
        original = calibrate(*rows, score=saved)
        original.save(path)
        assert load_calibration(path, score=saved).scores.tolist() == original.scores.tolist()
        with pytest.raises(ValueError, match=f"your own, {type(saved).__name__}.*score="):
            load_calibration(path)
        for other in others:
            with pytest.raises(ValueError, match="same settings"):
                load_calibration(path, score=other)
    with pytest.raises(ValueError, match="Leave out score="):
        load_calibration(FIXTURES / "version_1_classes.json", score="aps")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda text: text[:-30], "damaged"),
        (lambda text: text.replace("0.75", "0.76"), "edited"),
        (lambda text: text.replace("cat", "cow"), "edited"),
        (lambda text: text.replace("0.75", "NaN"), "strict JSON"),
        (lambda text: text.replace('"sha256"', '"other"'), "edited"),
        (lambda text: text.replace('"version": 1', '"version": 3'), "Upgrade"),
        (lambda text: resealed(json.loads(text) | {"kind": "Trials"}), "Upgrade"),
        (lambda text: resealed(json.loads(text) | {"contents": []}), "not a valid"),
        (lambda text: resealed(json.loads(text.replace("LAC", "print"))), "'print' is missing or"),
        (lambda text: resealed(json.loads(text.replace("0.75", "-1"))), "out of order"),
        (
            lambda text: resealed(json.loads(text.replace('"members": [', '"members": [0, '))),
            "match",
        ),
        (lambda text: json.dumps(calibrate(P, Y, score="lac").to_dict()), "not a saved"),
        (lambda text: "", "not a saved"),
        (lambda text: "[" * 100_000, "not a saved"),
    ],
)
def test_a_bad_file_gets_a_clear_error(change, message, tmp_path):
    path = tmp_path / "c.json"
    path.write_text(change((FIXTURES / "version_1_classes.json").read_text()))
    with pytest.raises(ValueError, match=message):
        load_calibration(path)


@given(st.integers(0, 400), st.binary(max_size=2))
def test_a_changed_byte_is_harmless_or_refused(tmp_path_factory, place, new):
    source, path = FIXTURES / "version_1_classes.json", tmp_path_factory.getbasetemp() / "c.json"
    path.write_bytes(source.read_bytes()[:place] + new + source.read_bytes()[place + 1 :])
    try:
        loaded = load_calibration(path)
    except ValueError as error:
        assert "c.json" in str(error)
    else:
        assert loaded.to_dict() == load_calibration(source).to_dict()


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_an_editor_may_lay_the_file_out_again(encoding, tmp_path):
    document = json.loads((FIXTURES / "version_1_classes.json").read_text())
    text = json.dumps(document, indent=2, sort_keys=True).replace("\n", "\r\n")
    (tmp_path / "c.json").write_bytes(text.encode(encoding))
    assert load_calibration(tmp_path / "c.json").classes == ("cat", "dog")


def test_a_failed_save_leaves_the_old_file(tmp_path):
    path = tmp_path / "c.json"
    path.write_text("old")
    with pytest.raises(ValueError, match="cannot be saved"):
        calibrate(P, [b"a"] * 3, score="lac", classes=[b"a", b"b"]).save(path)
    with pytest.raises(OSError, match="Cannot write"):
        calibrate(P, Y, score="lac").save(tmp_path / "absent" / "c.json")
    with pytest.raises(FileNotFoundError, match="Cannot read"):
        load_calibration(tmp_path / "absent.json")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]
