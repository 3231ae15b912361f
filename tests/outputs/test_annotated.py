from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cac_edge.media.sources import first_frame
from cac_edge.outputs.annotated import destinations
from cac_edge.outputs.drawing import COLOURS, annotate
from cac_edge.outputs.video import VideoWriter


def test_dots_are_drawn_on_a_copy_at_the_points(counter, belt, washers):
    image = belt[0].image
    result = counter.count(image, washers)
    x, y = result.points.astype(int).T
    assert (annotate(image, result)[y, x] == COLOURS[0]).all()
    np.testing.assert_array_equal(image, belt[0].image)


@given(
    st.sets(st.from_regex(r"[xy]/[aA](-2|-counted)?\.(jpg|png|mp4)", fullmatch=True), min_size=1)
)
def test_no_two_inputs_share_an_annotated_file(names):
    places = destinations([Path(name) for name in names], Path("out"))
    assert len({str(place).lower() for place in places.values()}) == len(names)


def test_video_keeps_colours_at_odd_sizes(tmp_path):
    writer = VideoWriter(tmp_path / "odd.mp4", 25)
    writer.write(np.full((721, 1281, 3), (30, 200, 90), np.uint8), 0)
    writer.close()
    assert first_frame(tmp_path / "odd.mp4")[300, 300] == pytest.approx((30, 200, 90), abs=4)
