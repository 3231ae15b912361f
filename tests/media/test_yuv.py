import av
import numpy as np
import pytest

from cac_edge.media.video_frame import VideoFrame
from cac_edge.media.yuv import planes

ORANGE = (40, 120, 200)


def flat(kind):
    return av.VideoFrame.from_ndarray(np.full((48, 64, 3), ORANGE, np.uint8), "bgr24").reformat(
        format=kind
    )


@pytest.mark.parametrize("kind", ["yuv420p", "yuv420p10le", "nv12", "gbrp", "gray"])
@pytest.mark.parametrize("tag", ["colorspace", "color_trc", "color_primaries"])
def test_every_colour_tag_converts(kind, tag):
    for value in [*range(24), 255]:
        frame = flat(kind)
        setattr(frame, tag, value)
        pixels = VideoFrame(frame, 1, "a")
        assert pixels.halved(1).any()
        assert np.asarray(pixels).shape == (48, 64, 3)


def test_constant_luminance_is_read_as_bt2020():
    usual, constant = flat("yuv420p"), flat("yuv420p")
    usual.colorspace, constant.colorspace = 9, 10
    np.testing.assert_array_equal(VideoFrame(constant, 1, "a"), VideoFrame(usual, 1, "a"))


@pytest.mark.parametrize(("span", "samples"), [(2, (120, 128, 208)), (1, (119, 128, 197))])
def test_ycgco_has_its_own_matrix(span, samples):
    frame = av.VideoFrame(64, 48, "yuv420p")
    frame.colorspace, frame.color_range = 8, span
    for plane, value in zip(planes(frame), samples, strict=True):
        plane[:] = value
    np.testing.assert_allclose(np.asarray(VideoFrame(frame, 1, "a"))[9, 9], ORANGE, atol=1)


@pytest.mark.parametrize("kind", ["nv12", "p010le", "yuv420p10le"])
def test_hardware_and_deep_frames_are_halved_before_converting(kind):
    quarter = VideoFrame(flat(kind), 1, "a").halved(2)
    assert quarter.shape == (12, 16, 3)
    np.testing.assert_allclose(quarter[5, 5], ORANGE, atol=3)
