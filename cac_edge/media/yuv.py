"""The planes and colour tags of a decoded frame."""

import cv2  # Before av, or cv2.imshow hangs.
import numpy as np

# isort: split
import av

from cac_edge.scaling import halve

HALVED = ("yuv420p", "yuvj420p", "yuv420p10le")  # What nearly every camera records.
INTERLEAVED = {"nv12": "yuv420p", "p010le": "yuv420p10le"}  # What hardware makes of those.
# The numbers of ITU-T H.273.
UNSPECIFIED, BT709, YCGCO, BT2020 = 2, 1, 8, 9
CONVERTIBLE = (0, BT709, UNSPECIFIED, 4, 5, 6, 7, BT2020)
WIDE_GAMUT = (10, 11, 13, 14, 15)


def planes(frame: av.VideoFrame) -> list[np.ndarray]:
    """Views of a 4:2:0 frame's samples, without the padding."""
    kind = np.uint16 if frame.format.name.endswith("le") else np.uint8
    widths = [plane.width for plane in frame.planes]
    widths[1] *= 2 if frame.format.name in INTERLEAVED else 1
    return [
        np.frombuffer(plane, kind).reshape(plane.height, -1)[:, :width]  # type: ignore[call-overload]
        for plane, width in zip(frame.planes, widths, strict=True)
    ]


def planar(frame: av.VideoFrame) -> av.VideoFrame:
    """A hardware decoder's frame as software gives it, so that both become the same BGR."""
    if frame.format.name not in INTERLEAVED:
        return frame
    copy = _like(frame, frame.width, frame.height, INTERLEAVED[frame.format.name])
    luma, chroma = planes(frame)
    parts = (luma, *cv2.split(chroma.reshape(len(chroma), -1, 2)))
    for values, into in zip(parts, planes(copy), strict=True):
        into[:] = values if values.dtype == np.uint8 else values >> 6
    return copy


def halved(frame: av.VideoFrame) -> av.VideoFrame:
    half = _like(frame, frame.width // 2, frame.height // 2, frame.format.name)
    for values, into in zip(planes(frame), planes(half), strict=True):
        into[:] = halve(values)
    return half


def take_colours(frame: av.VideoFrame, sample: av.VideoFrame) -> None:
    """Fill in the tags that only the container has, or that a hardware decoder dropped."""
    if frame.colorspace == UNSPECIFIED:
        frame.colorspace = sample.colorspace
    frame.color_range = frame.color_range or sample.color_range
    if hasattr(frame, "chroma_location"):  # New in PyAV 19.
        frame.chroma_location = frame.chroma_location or sample.chroma_location


def convertible(frame: av.VideoFrame) -> av.VideoFrame:
    """The frame with tags that FFmpeg's scaler accepts: it refuses all but the common ones."""
    frame.color_trc = frame.color_primaries = UNSPECIFIED  # We convert neither.
    if frame.colorspace == YCGCO and not frame.format.is_rgb and len(frame.planes) >= 3:
        return _from_ycgco(frame)
    if frame.colorspace not in CONVERTIBLE:
        frame.colorspace = BT2020 if frame.colorspace in WIDE_GAMUT else BT709
    return frame


def _from_ycgco(frame: av.VideoFrame) -> av.VideoFrame:
    """No other matrix is near this one."""
    frame.colorspace = UNSPECIFIED
    full = frame.color_range == 2
    same = frame.reformat(format="yuv444p", dst_color_range=frame.color_range, threads=1)
    frame.colorspace = YCGCO
    luma, green, orange = (plane.astype(np.float32) for plane in planes(same))
    green, orange = green - 128, orange - 128
    bgr = np.dstack([luma - green - orange, luma + green, luma - green + orange])
    bgr = bgr if full else (bgr - 16) * (255 / 219)
    return av.VideoFrame.from_ndarray(bgr.round().clip(0, 255).astype(np.uint8), "bgr24")


def _like(frame: av.VideoFrame, width: int, height: int, kind: str) -> av.VideoFrame:
    new = av.VideoFrame(width, height, kind)
    new.colorspace = frame.colorspace
    take_colours(new, frame)
    return new
