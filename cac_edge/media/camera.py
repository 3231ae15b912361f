"""One connection to a USB or built-in camera."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import cv2

from cac_edge.media.address import Address
from cac_edge.media.feed import Feed, Lost, Picture, Request
from cac_edge.media.images import as_frame


@contextmanager
def connect(address: Address, request: Request) -> Iterator[Feed]:
    """OpenCV numbers cameras on every system, and copies each frame out of the driver's memory."""
    capture = _open(address.text)
    try:
        if not capture.isOpened():
            raise Lost("there is no such camera, or another program is using it")
        rate = capture.get(cv2.CAP_PROP_FPS)
        yield Feed(_pictures(capture), True, rate if rate > 0 else request.fps)
    finally:
        capture.release()


def _open(name: str) -> cv2.VideoCapture:
    if sys.platform != "linux":
        return cv2.VideoCapture(int(name) if name.isdecimal() else name)
    device = f"/dev/video{int(name)}" if name.isdecimal() else name
    # OpenCV gives no cause.
    if not os.path.exists(device):
        raise Lost(f"there is no such camera ({device} does not exist)")
    if not os.access(device, os.R_OK | os.W_OK):
        raise Lost(f"this user may not open {device}; join the group `video`")
    return cv2.VideoCapture(device, cv2.CAP_V4L2)


def _pictures(capture: cv2.VideoCapture) -> Iterator[Picture]:
    while True:
        ok, image = capture.read()
        if not ok:
            raise Lost("the camera gives no frames; it is unplugged or in use")
        milliseconds = capture.get(cv2.CAP_PROP_POS_MSEC)
        yield Picture(partial(as_frame, image), milliseconds / 1000 if milliseconds > 0 else None)
