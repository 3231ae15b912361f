import cv2
import numpy as np
import pytest

from cac_edge import InputError
from cac_edge.boxes import centres
from cac_edge.training.recipe import GmnRecipe
from cac_edge.training.tasks import task_for
from cac_edge.training.track_files import read_videos
from cac_edge.training.tracks import TrackPairs

COLOURS = {"red": (0, 0, 255), "blue": (255, 0, 0)}


def frames(folder, colour, suffix):
    """A square that moves and grows; yields its boxes."""
    folder.mkdir(parents=True)
    for index in range(4):
        left, top, side = 60 + 9 * index, 50, 20 + 20 * index
        image = np.zeros((200, 300, 3), np.uint8)
        image[top : top + side, left : left + side] = COLOURS[colour]
        cv2.imwrite(str(folder / f"{index:06}.jpg"), image)
        (folder / f"{index:06}.jpg").rename(folder / f"{index:06}{suffix}")
        yield index, left, top, side


@pytest.fixture
def vid(tmp_path):
    for colour in COLOURS:
        labels = tmp_path / "Annotations/VID/train/part" / colour
        labels.mkdir(parents=True)
        for index, x, y, side in frames(tmp_path / "Data/VID/train/part" / colour, colour, ".JPEG"):
            box = f"<xmax>{x + side}</xmax><xmin>{x}</xmin><ymax>{y + side}</ymax><ymin>{y}</ymin>"
            (labels / f"{index:06}.xml").write_text(
                f"<annotation><object><trackid>0</trackid><name>{colour}</name>"
                f"<bndbox>{box}</bndbox></object></annotation>"
            )
    return tmp_path


@pytest.fixture
def mot(tmp_path):
    rows = [
        f"{index + 1},1,{x + 1},{y + 1},{side},{side},1,1,1\n{index + 1},2,9,9,20,20,0,7,1\n"
        for index, x, y, side in frames(tmp_path / "train/walk/img1", "red", ".jpg")
    ]
    (tmp_path / "train/walk/gt").mkdir()
    (tmp_path / "train/walk/gt/gt.txt").write_text("".join(rows))
    return tmp_path


@pytest.mark.parametrize("layout", ["vid", "mot"])
def test_objects_are_centred_and_scaled_to_63_pixels(request, layout):
    source = TrackPairs(read_videos(request.getfixturevalue(layout)), 256, 63)
    for seed in range(10):
        scene = source.pair(np.random.default_rng(seed))[0]
        assert centres(scene.boxes)[0] == pytest.approx([128, 128], abs=0.1)
        lit = scene.image.max(axis=2) > 160
        assert cv2.boundingRect(lit.view(np.uint8)) == pytest.approx((96.5, 96.5, 63, 63), abs=3)


@pytest.mark.parametrize("layout", ["vid", "mot"])
def test_a_target_has_mass_only_when_the_exemplar_shows_the_same_thing(request, layout):
    recipe = GmnRecipe("t", 1, 1, source="tracks", pairs=30)
    batch = task_for(recipe).batches(request.getfixturevalue(layout))(np.random.default_rng(0))
    shown = batch.images[batch.asked, 128, 128].int()
    asked = batch.patches[batch.shares.argmax(dim=1), 31, 31].int()
    same = (shown - asked).abs().amax(dim=1) < 60
    assert batch.targets.sum(dim=(1, 2)).round().tolist() == (100 * same).tolist()
    assert 0.3 < (~same).float().mean() < 0.7
    assert batch.weights[:, 24:40, 24:40].min() == 10


def test_bad_track_files_are_named(vid, mot):
    (mot / "train/walk/gt/gt.txt").write_text("1,1,5,5,9,9,1,1,1\n9,1,5,5,9,9,1,1,1")
    with pytest.raises(InputError, match=r"gt\.txt, line 2"):
        read_videos(mot / "train")
    (mot / "train/walk/gt/gt.txt").unlink()
    (vid / "Annotations/VID/train/part/red/000001.xml").write_text("<a><object/></a>")
    with pytest.raises(InputError, match=r"000001\.xml, key object/bndbox/xmin"):
        read_videos(vid)
