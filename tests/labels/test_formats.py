"""The same three objects, as each tool saves them."""

import json

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy.io import savemat

from cac_edge import InputError
from cac_edge.labels import pick_sets, read_sets, with_size

BOXES = np.array([[10, 20, 31, 41], [50, 10, 71, 31], [100, 40, 121, 61]], float)
POINTS = (BOXES[:, :2] + BOXES[:, 2:]) / 2
SIZE = (160, 80)
FSC = {"points": POINTS.tolist(), "box_examples_coordinates": [[[1, 2], [1, 9], [8, 9], [8, 2]]]}


def picture(path, pixels=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    cv2.imwrite(str(path), np.full((*SIZE[::-1], 3), 90, np.uint8) if pixels is None else pixels)


def write(folder, files, images=("images/a.jpg",)):
    for name in images:
        picture(folder / name)
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        text = content if isinstance(content, str) else json.dumps(content)
        (folder / name).write_text(text, "utf-8")
    return folder


def coco(name="a.jpg", **changes):
    boxes = [[x, y, right - x, bottom - y] for x, y, right, bottom in BOXES.tolist()]
    return {
        "images": [{"id": 7, "file_name": name, "width": SIZE[0], "height": SIZE[1]}],
        "annotations": [{"image_id": 7, "category_id": 1, "bbox": b} | changes for b in boxes],
        "categories": [{"id": 1, "name": "sheep"}, {"id": 2, "name": "unused"}],
    }


def lines(template, rows):
    return "\n".join(template.format(*row) for row in rows)


FRACTIONS = np.hstack([POINTS, BOXES[:, 2:] - BOXES[:, :2]]) / (SIZE * 2)
YOLO = lines("0 {} {} {} {}", FRACTIONS)
TEXT_FORMATS = {
    "fsc": {"annotations.json": {"a.jpg": FSC}},
    "fsc as published": {"annotation_FSC147_384.json": {"a.jpg": FSC}, "other.json": [1]},
    "coco": {"annotations/instances.json": coco()},
    "coco under fsc's name": {"annotations.json": coco()},
    "coco from windows": {"coco.json": coco("C:\\Users\\me\\A.JPG")},
    "yolo": {"labels/a.txt": YOLO, "labels/classes.txt": "sheep", "README.txt": "hello"},
    "yolo with scores": {"images/a.txt": "\ufeff" + lines("0 {} {} {} {} 0.9\r", FRACTIONS)},
    "yolo polygons": {"labels/a.txt": lines("0 {0} {1} {2} {1} {2} {3}", BOXES / (SIZE * 2))},
    "carpk": {"Annotations/a.txt": lines("{:g} {:g} {:g} {:g} 1", BOXES)},
    "csv": {"p.csv": "image,x,y\n" + lines("a.jpg,{},{}", POINTS)},
    "csv without headings": {"p.csv": lines("a,{},{}", POINTS)},
    "csv of boxes": {"p.csv": "filename,xmin,ymin,xmax,ymax\n" + lines("a.jpg,{},{},{},{}", BOXES)},
    "csv per image": {"a.csv": " ,X,Y\n" + lines("1,{},{}", POINTS)},
    "spreadsheet": {
        "p.csv": "\ufeffSheep, north field;;\n\nY (px);File name;X (px)\n"
        + lines("{1};a;{0}", POINTS).replace(".", ",")
        + "\n;;\n"
    },
}


@pytest.mark.parametrize("name", TEXT_FORMATS)
def test_text_formats_give_the_points(tmp_path, name):
    (image,) = pick_sets(read_sets(write(tmp_path, TEXT_FORMATS[name])), [])
    assert image.path == tmp_path / "images/a.jpg"
    np.testing.assert_allclose(image.points, POINTS)
    assert image.boxes is None or np.allclose(image.boxes, BOXES)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_json_in_any_unicode_encoding(tmp_path, encoding):
    write(tmp_path, {}).joinpath("annotations.json").write_text(
        json.dumps({"a.jpg": FSC}), encoding
    )
    assert read_sets(tmp_path)[tmp_path.name][0].examples.tolist() == [[1, 2, 8, 9]]


def test_a_label_file_may_be_named_itself(tmp_path):
    write(tmp_path, {"annotations/train.json": coco(), "annotations/val.json": "broken"})
    assert pick_sets(read_sets(tmp_path / "annotations/train.json"), [])[0].count == 3


@pytest.mark.parametrize(
    ("photo", "dots", "radius", "ground", "ink"),
    [
        ("001cell.png", "001dots.png", 0, 0, (0, 0, 255)),
        ("a.jpg", "a_dots.png", 0, 0, (1, 1, 1)),
        ("images/a.jpg", "dots/a.png", 3, 255, (0, 0, 200)),
    ],
)
def test_dot_images(tmp_path, photo, dots, radius, ground, ink):
    pixels = np.full((*SIZE[::-1], 3), ground, np.uint8)
    for point in POINTS.astype(int).tolist():
        cv2.circle(pixels, point, radius, ink, -1)
    picture(write(tmp_path, {}, [photo]) / dots, pixels)
    (image,) = pick_sets(read_sets(tmp_path), [])
    assert image.path == tmp_path / photo
    assert sorted(image.points.tolist()) == POINTS.tolist()


def test_single_pixel_dots_that_touch_are_two_objects(tmp_path):
    pixels = np.zeros(SIZE[::-1], np.uint8)
    pixels[[5, 5, 30, 60], [5, 6, 30, 60]] = 255
    picture(write(tmp_path, {}, ["a.png"]) / "adots.png", pixels)
    assert pick_sets(read_sets(tmp_path), [])[0].count == 4


@pytest.mark.parametrize("count", [0, 1, 3])
def test_shanghaitech(tmp_path, count):
    write(tmp_path, {}, ["train_data/images/IMG_1.jpg", "test_data/images/IMG_1.jpg"])
    for split, points in (("train_data", POINTS[:count]), ("test_data", POINTS[:2])):
        cell = np.empty((1, 1), object)
        cell[0, 0] = {"location": points, "number": len(points)}
        (tmp_path / split / "ground_truth").mkdir()
        savemat(tmp_path / split / "ground_truth/GT_IMG_1.mat", {"image_info": cell})
    sets = read_sets(tmp_path)
    assert sets["train_data"][0].points.tolist() == POINTS[:count].tolist()
    assert sets["test_data"][0].count == 2
    savemat(tmp_path / "test_data/ground_truth/GT_IMG_1.mat", {"other": 1})
    with pytest.raises(InputError, match=r"GT_IMG_1\.mat, key image_info"):
        read_sets(tmp_path)


def test_counts_alone(tmp_path):
    write(tmp_path, {"counts.csv": "Photo\tCount\na.jpg\t12\nb.jpg\t0"}, ["a.jpg", "b.jpg"])
    assert [image.count for image in pick_sets(read_sets(tmp_path), [])] == [12, 0]


def test_labels_are_for_the_photo_as_a_viewer_shows_it(tmp_path):
    exif = Image.Exif()
    exif[274] = 6
    Image.new("RGB", SIZE[::-1]).save(tmp_path / "a.jpg", exif=exif)
    write(tmp_path, {"a.txt": YOLO}, [])
    np.testing.assert_allclose(pick_sets(read_sets(tmp_path), [])[0].boxes, BOXES)


def test_unlabelled_images_are_left_out_and_empty_files_mean_no_objects(tmp_path, caplog):
    write(tmp_path, {"a.txt": YOLO, "b.txt": ""}, ["a.jpg", "b.jpg", "c.jpg"])
    assert [image.count for image in pick_sets(read_sets(tmp_path), [])] == [3, 0]
    assert "c.jpg" in caplog.text


def test_several_classes_must_be_chosen_from(tmp_path):
    files = {"labels/a.txt": YOLO + "\n1 .5 .5 .1 .1", "data.yaml": "names: [sheep, cow]"}
    with pytest.raises(InputError, match=r"cow, sheep.*--class"):
        read_sets(write(tmp_path, files))
    for classes, count in ((["cow"], 1), (["sheep"], 3), (["cow", "sheep"], 4)):
        assert pick_sets(read_sets(tmp_path, classes), [])[0].count == count


@pytest.mark.parametrize(
    ("files", "images"),
    [
        (
            {"labels/train/a.txt": YOLO, "labels/val/a.txt": ""},
            ["images/train/a.jpg", "images/val/a.jpg"],
        ),
        (
            {"train/_annotations.coco.json": coco(), "val/x.json": coco() | {"annotations": []}},
            ["train/a.jpg", "val/a.jpg"],
        ),
        (
            {"Annotations/a.txt": lines("{} {} {} {} 1", BOXES), "Annotations/b.txt": ""}
            | {"ImageSets/train.txt": "a\n", "ImageSets/val.txt": "b\n"},
            ["Images/a.jpg", "Images/b.jpg"],
        ),
        (
            {"labels.json": {"a.jpg": FSC, "b.jpg": FSC | {"points": []}}}
            | {"Train_Test_Val_FSC_147.json": {"train": ["a.jpg"], "val": ["b.jpg"]}},
            ["images_384_VarV2/a.jpg", "images_384_VarV2/b.jpg"],
        ),
    ],
)
def test_splits_stay_apart(tmp_path, files, images):
    sets = read_sets(write(tmp_path, files, images))
    assert {name: each[0].count for name, each in sets.items()} == {"train": 3, "val": 0}
    assert sets["train"][0].path == tmp_path / images[0]
    with pytest.raises(InputError, match="--set"):
        pick_sets(sets, [])


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("annotations.json", "{", "line 1"),
        ("annotations.json", [], "must map"),
        ("annotations.json", {"a.jpg": {"points": []}}, "'a.jpg'.*box_examples_coordinates"),
        ("annotations.json", {"a.jpg": FSC | {"points": [[1, 2, 3]]}}, "'a.jpg'.*points"),
        ("annotations.json", {"a.jpg": FSC | {"points": [[1, None]]}}, "'a.jpg'.*finite"),
        ("annotations.json", {"a.jpg": 7}, "'a.jpg'"),
        ("c.json", coco("gone.jpg"), r"images\[0\].*gone.jpg"),
        ("c.json", coco(image_id=8), r"annotations\[0\].*id 8"),
        ("c.json", coco(bbox=[1, 2, 3]), r"annotations\[0\].*bbox"),
        ("c.json", coco(bbox=[1, 2, -3, 4]), r"annotations\[0\].*inverted"),
        ("c.json", json.dumps(coco()).replace("160", "320"), r"images\[0\].*resized"),
        ("c.json", {"images": []}, "'annotations' is missing"),
        ("a.txt", YOLO + "\n0 .5 .5 .1", "line 4"),
        ("a.txt", YOLO + "\n0 50 50 10 10", "line 4.*fractions"),
        ("a.txt", "1 1 9 9 1\n500 1 510 9 1", "line 2.*outside"),
        ("p.csv", "image,x,y\na.jpg,5,5\na.jpg,five,5", "line 3.*'five'"),
        ("p.csv", "image,x,y\na.jpg,5,nan", "line 2.*finite"),
        ("p.csv", "image,x,y\na.jpg,5,5,7,5", "line 2.*more cells"),
        ("p.csv", "image,x,y\na.jpg,.5,.5", "line 2.*fractions"),
        ("p.csv", "image,x,y\nb.jpg,5,5", "line 2.*'b.jpg'"),
        ("p.csv", "image;count\na.jpg;1.000", "line 2.*plain digits"),
        ("p.csv", "image,count\na.jpg,1\na.jpg,2", "line 3.*already"),
        ("p.csv", "image,x,y,width,height\na.jpg,5,5,9,9", "line 1.*corner"),
        ("a.txt", "0 10 20 30 40", "line 1.*CARPK"),
        ("p.csv", "what,where\n1,2", "line 1.*headings"),
    ],
)
def test_a_bad_file_is_named_with_its_line_or_key(tmp_path, name, content, message):
    with pytest.raises(InputError, match=f"{name}.*{message}"):
        read_sets(write(tmp_path, {name: content}))


@given(st.sampled_from(sorted(TEXT_FORMATS)), st.data())
def test_damage_is_read_or_refused_but_never_a_crash(tmp_path_factory, name, data):
    folder = write(tmp_path_factory.mktemp("damaged"), TEXT_FORMATS[name])
    file = folder / next(iter(TEXT_FORMATS[name]))
    text = file.read_text("utf-8")
    start = data.draw(st.integers(0, len(text)))
    junk = data.draw(st.text('019-.,;"[]{}e \n\x00', max_size=4))
    file.write_text(text[:start] + junk + text[start + data.draw(st.integers(0, 6)) :], "utf-8")
    try:
        images = pick_sets(read_sets(folder), [])
    except InputError as error:
        assert str(folder) in str(error)  # noqa: PT017
    else:
        assert all(np.isfinite(image.points).all() for image in images)


def test_points_get_examples_that_stand_alone(tmp_path):
    rows = [(40, 40), (42, 40), (44, 40), (100, 40), (1, 1)]
    write(tmp_path, {"p.csv": "image,x,y\n" + lines("a.jpg,{},{}", rows)})
    (image,) = with_size(pick_sets(read_sets(tmp_path), []), 10)
    assert image.examples[0].tolist() == [95, 35, 105, 45]


def counts(folder, classes=()):
    return {name: [i.count for i in each] for name, each in read_sets(folder, classes).items()}


def test_each_kit_of_carpk_has_its_own_splits(tmp_path):
    files = {f"{kit}/ImageSets/train.txt": "a" for kit in "pq"}
    files |= {"p/Annotations/a.txt": "1 1 9 9 1", "q/Annotations/a.txt": ""}
    write(tmp_path, files, ["p/Images/a.jpg", "q/Images/a.jpg"])
    assert counts(tmp_path) == {"p/train": [1], "q/train": [0]}


def test_each_yolo_folder_uses_the_nearest_class_list(tmp_path):
    files = {"p/classes.txt": "sheep\ncow", "data.yaml": "names: [cow, sheep]\nkpt_shape: [2, 2]"}
    files |= {"p/a.txt": YOLO, "q/a.txt": "1 .5 .5 .2 .2 .1 .1 .2 .2"}
    write(tmp_path, files, ["p/a.jpg", "q/a.jpg"])
    assert counts(tmp_path, ["sheep"]) == {"p": [3], "q": [1]}
    assert read_sets(tmp_path / "q", ["sheep"])["q"][0].points.tolist() == [[80, 40]]


def test_a_label_never_takes_an_image_of_another_split(tmp_path):
    write(tmp_path, {"train/labels/a.txt": YOLO}, ["test/images/a.jpg"])
    with pytest.raises(InputError, match="no image"):
        read_sets(tmp_path)


def test_files_about_other_things_do_not_get_in_the_way(tmp_path):
    files = {"Results.csv": " ,Label,X,Y\n1,a.jpg,5,5\n2,polka_dots.jpg,6,6", "log.csv": "t,v\n1,2"}
    files |= {"notes.json": "{}\n{}", "captions.json": {"annotations": [{"caption": "a"}]}}
    assert counts(write(tmp_path, files, ["a.jpg", "polka_dots.jpg"])) == {tmp_path.name: [1, 1]}


def test_a_csv_per_image_may_be_empty(tmp_path):
    write(tmp_path, {"a.csv": "x,y\n5,5", "b.csv": "x,y", "c.csv": ""}, ["a.jpg", "b.jpg", "c.jpg"])
    assert counts(tmp_path) == {tmp_path.name: [1, 0, 0]}
