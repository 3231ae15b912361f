"""Generated inputs. Examples always come from another frame than the one that is counted."""

from functools import cache
from pathlib import Path
from typing import NamedTuple

import av
import cv2
import numpy as np

from cac_edge import Exemplars, Line, Result
from cac_edge.demo import WASHER_RADIUS, Belt

SIZES = {"480p": (854, 480), "1080p": (1920, 1080), "4K": (3840, 2160), "48MP": (8000, 6000)}
FPS, NOISE_LEVELS = 25, 3


class Scene(NamedTuple):
    frame: np.ndarray
    reference: np.ndarray
    boxes: np.ndarray  # Of washers in the reference.
    washers: Exemplars
    blocks: Exemplars

    @property
    def gate(self) -> Line:
        height, width = self.frame.shape[:2]
        return Line("gate", (width / 2, height), (width / 2, 0))


def _belt(size: tuple[int, int], object_px: int, frames: int, seed: int) -> tuple[Belt, float]:
    zoom = object_px / (2 * WASHER_RADIUS)
    return Belt(round(size[0] / zoom), round(size[1] / zoom), frames, seed), zoom


@cache
def scene(size: tuple[int, int], object_px: int = 48) -> Scene:
    belt, zoom = _belt(size, object_px, 20, seed=11)
    reference, frame = (cv2.resize(belt[index].image, size) for index in (0, 19))
    washers, blocks = (belt.examples(each) * zoom for each in belt[0][1:])
    targets = (
        Exemplars.cut(reference, washers, "washers"),
        Exemplars.cut(reference, blocks, "blocks"),
    )
    return Scene(frame, reference, washers, *targets)


def write_video(path: Path, size: tuple[int, int], frames: int, sliced: bool = False) -> Path:
    """A belt of 48 px washers in H.264, with sensor noise. Cameras write one slice a frame."""
    belt, _ = _belt(size, 48, frames, seed=12)
    noises = NOISE_LEVELS * np.random.default_rng(0).standard_normal((7, *size[::-1], 1), "f")
    with av.open(path, "w") as container:
        options = {"preset": "veryfast", "crf": "21"}
        stream = container.add_stream("libx264", FPS, options=options)
        stream.codec_context.width, stream.codec_context.height = size
        stream.codec_context.thread_type = "SLICE" if sliced else "FRAME"
        for index in range(frames):
            noisy = cv2.convertScaleAbs(cv2.resize(belt[index].image, size) + noises[index % 7])
            container.mux(stream.encode(av.VideoFrame.from_ndarray(noisy, "bgr24")))
        container.mux(stream.encode())
    return path


def flight(objects: int, tilted: bool, frames: int = 50) -> list[tuple[np.ndarray, Result]]:
    """1080p frames of rough ground from a moving camera, with about so many detections in each."""
    rng, size = np.random.default_rng(0), SIZES["1080p"]
    pitch = np.sqrt(np.prod(size) / objects)
    places = np.mgrid[-500:3000:pitch, -500:2000:pitch].reshape(2, -1).T
    places += rng.uniform(-0.12, 0.12, places.shape) * pitch
    ground = cv2.resize(rng.integers(0, 255, (180, 300, 3), np.uint8), (2400, 1440))
    # The tilt keeps the middle of the frame at its scale, and so the number of objects.
    centred = np.array([[1, 0, -size[0] / 2], [0, 1, -size[1] / 2], [0, 0, 1]])
    tilt = np.linalg.inv(centred) @ [[1, 0, 0], [0, 1, 0], [0, -2e-4 * tilted, 1]] @ centred
    found = []
    for index in range(frames):
        move = np.vstack([cv2.getRotationMatrix2D((960, 540), 0.05 * index, 1), [0, 0, 1]])
        move[:2, 2] -= 100 + np.array([4, 2]) * index
        frame = cv2.warpPerspective(ground, tilt @ move, size, borderMode=cv2.BORDER_REFLECT)
        points = cv2.perspectiveTransform(places[None], tilt @ move)[0]
        points += rng.normal(0, 0.3, points.shape)
        points = points[((points > 0) & (points < size)).all(axis=1)].astype(np.float32)
        count, boxes = len(points), np.hstack([points - 0.3 * pitch, points + 0.3 * pitch])
        result = Result({"object": count}, points, np.full(count, 0.9), boxes, np.zeros(count, int))
        found.append((cv2.add(frame, rng.integers(0, 12, frame.shape, np.uint8)), result))
    return found
