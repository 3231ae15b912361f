import dataclasses
from pathlib import Path

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cac_edge import Counter, Exemplars, InputError, OutputError
from cac_edge.exemplars import FORMAT
from cac_edge.model_file import SHIPPED


def test_a_saved_set_counts_the_same(counter, belt, washers, tmp_path):
    washers.save(tmp_path / "w.cac")
    loaded = Exemplars.load(tmp_path / "w.cac")
    assert (loaded.name, len(loaded), loaded.size) == ("washers", 3, 44)
    expected, actual = (counter.count(belt[3].image, each) for each in (washers, loaded))
    np.testing.assert_array_equal(actual.scores, expected.scores)


def test_other_weights_embed_the_crops_again(model, counter, belt, washers, tmp_path):
    changed = {"from_fine.conv.weight": model.weights["from_fine.conv.weight"] * 1.2}
    dataclasses.replace(model, weights=model.weights | changed).save(tmp_path / "newer.model")
    newer, image = Counter(tmp_path / "newer.model", "onnxruntime"), belt[0].image
    scores = newer.count(image, washers).scores
    np.testing.assert_array_equal(scores, newer.count(image, boxes=belt.examples()).scores)
    assert scores[0] != counter.count(image, washers).scores[0]


def test_joined_sets_equal_one_embedded_together(counter, belt, washers):
    image, boxes = belt[0].image, belt.examples()
    joined = counter.embed(image, boxes[:1]) + counter.embed(image, boxes[1:], "washers")
    assert joined.name == "washers"
    expected, actual = (counter.count(image, each).scores for each in (washers, joined))
    np.testing.assert_array_equal(actual, expected)


def test_different_targets_do_not_join(washers, blocks):
    with pytest.raises(InputError, match="'washers' and 'blocks'"):
        washers + blocks


def test_crops_do_not_share_the_callers_buffer(belt):
    image = belt[0].image
    exemplars = Exemplars.cut(image, belt.examples())
    image[:] = 0
    assert exemplars.examples[0].crop.any()


@given(st.integers(0, 590), st.integers(0, 390), st.integers(1, 600), st.integers(1, 400))
def test_any_box_survives_the_file(tmp_path_factory, left, top, width, height):
    box = (left, top, min(left + width, 600), min(top + height, 400))
    path = tmp_path_factory.getbasetemp() / "any.cac"
    Exemplars.cut(np.zeros((400, 600, 3), np.uint8), [box]).save(path)
    size = np.sqrt((box[2] - left) * (box[3] - top))
    assert Exemplars.load(path).size == pytest.approx(size, rel=0.02)


def test_negatives_and_corrections_are_stored_and_leave_the_scale_alone(belt, washers):
    other = Exemplars.cut(belt[3].image, [(10, 20, 110, 120)], negatives=[(200, 30, 210, 40)])
    added = other.examples[0]._replace(corrected=True)
    whole = Exemplars((*washers.examples, added), "washers", other.negatives)
    loaded = Exemplars.load("w.cac", bytes(whole))
    assert [each.corrected for each in loaded.examples] == [False, False, False, True]
    assert loaded.examples[3].place.tolist() == [10, 20, 110, 120]
    assert loaded.negatives[0].place.tolist() == [200, 30, 210, 40]
    np.testing.assert_array_equal(loaded.negatives[0].crop, other.negatives[0].crop)
    assert loaded.size == washers.size
    assert loaded.sizes_by_origin == washers.sizes_by_origin
    assert len((washers + loaded).negatives) == 1


@pytest.mark.parametrize("version", [1, 2])
def test_a_file_stored_in_an_older_version_still_counts(counter, belt, version):
    stored = Exemplars.load(Path(__file__).parent / f"stored/washer-v{version}.cac")
    assert stored.negatives == ()
    assert stored.examples[0].place is None
    assert (stored.name, len(stored), stored.size) == ("washer", 1, 22)
    half = cv2.resize(belt[0].image, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    assert counter.count(half, stored).count == pytest.approx(len(belt[0].washers), abs=1)


def test_a_newer_version_is_named(tmp_path):
    dataclasses.replace(FORMAT, version=99).write(tmp_path / "w.cac", {}, {})
    with pytest.raises(InputError, match=r"version 99.*upgrade"):
        Exemplars.load(tmp_path / "w.cac")


def test_files_of_other_kinds(photo):
    for path, message in [
        (photo, "not a cac-edge exemplars file"),
        (SHIPPED / "edge.model", "is a cac-edge model file"),
        (photo.parent, "directory"),
        ("missing.cac", "No such file"),
    ]:
        with pytest.raises(InputError, match=message):
            Exemplars.load(path)


def test_damage_anywhere_is_an_error_or_harmless(tmp_path):
    path = tmp_path / "w.cac"
    Exemplars.cut(np.zeros((9, 9, 3), np.uint8), [(2, 2, 6, 6)]).save(path)
    whole = path.read_bytes()
    for place in range(len(whole)):
        for damaged in (whole[:place], whole[:place] + b"\xff" + whole[place + 1 :]):
            path.write_bytes(damaged)
            try:
                loaded = Exemplars.load(path)
            except InputError:
                continue
            assert (loaded.size, loaded.examples[0].crop.any()) == (4, False)


def test_a_failed_save_leaves_nothing_behind(washers, tmp_path):
    (tmp_path / "folder").mkdir()
    with pytest.raises(OutputError):
        washers.save(tmp_path / "folder")
    assert [path.name for path in tmp_path.iterdir()] == ["folder"]
