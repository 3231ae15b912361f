"""Training pairs from tracking video: one object in two frames, or two unlike things."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from numpy.random import Generator

from cac_edge.boxes import centres, mean_size
from cac_edge.media.images import read_image
from cac_edge.scaling import resize
from cac_edge.training.canvas import Scene
from cac_edge.training.photos import cut
from cac_edge.training.track_files import Video

WINDOW_FRAMES = 100
NEGATIVE_SHARE = 0.5


class TrackPairs:
    """Each scene is centred on its object, and scaled until that has the model's size."""

    own_examples = 1e-12

    def __init__(self, videos: Sequence[Video], side: int, object_size: float) -> None:
        self.side, self.object_size = side, object_size
        by_class = defaultdict(list)
        for video in videos:
            tracks = defaultdict(list)
            for row in np.flatnonzero(video.clear):
                tracks[video.classes[row], video.tracks[row]].append(row)
            for (name, _), rows in tracks.items():
                by_class[name].append((video, np.array(rows)))
        self._classes = list(by_class.values())

    def pair(self, rng: Generator) -> list[Scene]:
        order = rng.permutation(len(self._classes))
        video, rows = self._track(rng, order[0])
        row = rng.choice(rows)
        first = self._scene(rng, video, row)
        if len(order) == 1 or rng.random() >= NEGATIVE_SHARE:
            near = abs(video.frame_numbers[rows] - video.frame_numbers[row]) <= WINDOW_FRAMES // 2
            second = self._scene(rng, video, rng.choice(rows[near]))
            return [first, self._with_ground(rng, second) if len(order) == 1 else second]
        video, rows = self._track(rng, order[1])
        other = self._scene(rng, video, rng.choice(rows))
        return [first, Scene(other.image, other.boxes, other.kinds + 1, other.visible)]

    def _track(self, rng: Generator, class_index: int) -> tuple[Video, np.ndarray]:
        tracks = self._classes[class_index]
        return tracks[rng.integers(len(tracks))]

    def _scene(self, rng: Generator, video: Video, row: int) -> Scene:
        """Every object of the class is labelled, but only the central one can be an example."""
        number = video.frame_numbers[row]
        scale = self.object_size / mean_size(video.boxes[row][None])
        image, factors = resize(read_image(video.frames[number]), min(scale, 1))
        rows = np.flatnonzero(
            (video.frame_numbers == number) & (video.classes == video.classes[row])
        )
        middle = centres(video.boxes[row][None])[0] * factors
        crop, move = cut(rng, image, middle, max(scale, 1), 0, self.side)
        corners = (video.boxes[rows].reshape(-1, 2, 2) * factors) @ move[:, :2].T + move[:, 2]
        boxes = np.hstack([corners.min(axis=1), corners.max(axis=1)]).astype(np.float32)
        inside = (abs(centres(boxes) - self.side / 2) < self.side / 2).all(axis=1)
        visible = (rows[inside] == row).astype(float)
        return Scene(crop, boxes[inside], np.zeros(len(visible), int), visible)

    def _with_ground(self, rng: Generator, scene: Scene) -> Scene:
        """With one class only, as in MOT, this scene's example is a spot far from any object."""
        half = self.object_size / 2
        spots = rng.uniform(half, self.side - half, (16, 2))
        spot = spots[np.linalg.norm(spots[:, None] - centres(scene.boxes), axis=2).min(1).argmax()]
        boxes = np.vstack([scene.boxes, np.hstack([spot - half, spot + half])], dtype=np.float32)
        return Scene(scene.image, boxes, np.append(scene.kinds, 1), np.append(0 * scene.visible, 1))
