from contextlib import closing
from xml.etree import ElementTree

import cv2  # Before av, or cv2.imshow hangs.
import numpy as np
import onnx
import pytest
from PIL import Image

# isort: split
import av

from cac_edge.media.images import read_image
from cac_edge.media.sources import open_source
from cac_edge.outputs.annotated import MOVIE_SUFFIXES, PICTURE_SUFFIXES, write_picture
from cac_edge.outputs.signatures import Signature
from cac_edge.outputs.video import VideoWriter


@pytest.mark.parametrize("suffix", PICTURE_SUFFIXES)
def test_a_signed_picture_reads_the_same_and_an_edit_is_unsigned(tmp_path, belt, suffix):
    signed, plain = tmp_path / f"signed{suffix}", tmp_path / f"plain{suffix}"
    write_picture(signed, belt[0].image, Signature.PICTURE)
    cv2.imwrite(str(plain), belt[0].image)
    assert Signature.PICTURE.is_on(signed)
    assert not Signature.SURVEY.is_on(signed)
    np.testing.assert_array_equal(read_image(signed), read_image(plain))
    np.testing.assert_array_equal(cv2.imread(str(signed)), cv2.imread(str(plain)))
    Image.open(signed).verify()
    assert len(list(av.open(signed).decode())) == 1
    Image.open(signed).rotate(90).save(plain)
    assert not Signature.PICTURE.is_on(plain)


@pytest.mark.parametrize("suffix", MOVIE_SUFFIXES)
def test_a_signed_video_plays_whole(tmp_path, belt, suffix):
    path = tmp_path / f"signed{suffix}"
    with closing(VideoWriter(path, 25, Signature.VIDEO)) as writer:
        for index, frame in enumerate(belt):
            writer.write(frame.image, index / 25)
    source = open_source(path)
    assert Signature.VIDEO.is_on(path)
    assert len(list(source.frames)) == len(belt)
    assert not list(source.problems)


def test_a_signed_graph_is_the_same_graph(tmp_path, model):
    (path := tmp_path / "count.onnx").write_bytes(model.graph("count"))
    Signature.GRAPH.sign(path)
    assert onnx.load(path).graph == onnx.load_from_string(model.graph("count")).graph


def test_a_signed_drawing_is_still_xml(tmp_path):
    (path := tmp_path / "plot.svg").write_text("<svg/>")
    Signature.PLOT.sign(path)
    assert ElementTree.parse(path).getroot().tag == "svg"
