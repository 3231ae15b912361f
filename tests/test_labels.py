import json

import pytest

from cac_edge import InputError
from cac_edge.labels import read_sets

ENTRY = {"points": [[5, 6]], "box_examples_coordinates": [[[1, 2], [1, 9], [8, 9], [8, 2]]]}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_set_in_any_unicode_encoding(tmp_path, encoding):
    (tmp_path / "annotations.json").write_text(json.dumps({"a.jpg": ENTRY}), encoding)
    (image,) = read_sets(tmp_path)[tmp_path.name]
    assert (image.examples.tolist(), image.points.tolist()) == ([[1, 2, 8, 9]], [[5, 6]])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("{", "line 1"),
        ("[]", "must map"),
        (json.dumps({"a.jpg": {"points": []}}), "'a.jpg'.*box_examples_coordinates"),
        (json.dumps({"a.jpg": ENTRY | {"points": [[1, 2, 3]]}}), "'a.jpg'.*points"),
        (json.dumps({"a.jpg": ENTRY | {"points": [[1, None]]}}), "'a.jpg'.*finite"),
        (json.dumps({"a.jpg": 7}), "'a.jpg'"),
    ],
)
def test_a_bad_file_is_named_with_its_key(tmp_path, content, message):
    (tmp_path / "annotations.json").write_text(content)
    with pytest.raises(InputError, match=message):
        read_sets(tmp_path)
