"""The camera's motion from frame to frame, and the map that it leads to."""

from collections.abc import Callable

import numpy as np

from cac_edge.pixels import Pixels
from cac_edge.tracking import motion
from cac_edge.tracking.ground import Ground
from cac_edge.tracking.table import Table

Hint = Callable[[], np.ndarray | None]  # How far the objects seem to have moved.


class Camera:
    def __init__(self, size: np.ndarray, no_objects: Table, survey: bool) -> None:
        """`size` is the first frame's width and height, in whose pixels every step is given."""
        self._working = motion.working_size(*size.tolist())
        self.ground = Ground(self._working, no_objects, survey)
        self.to_sketch = np.diag([*(self._working / size), 1])
        self.from_sketch = np.linalg.inv(self.to_sketch)
        self.registered = True
        self.magnification = 0.0  # Octaves by which the ground has grown in the frame.
        self._sketch: np.ndarray | None = None
        self._step = self._since_advance = np.eye(3)
        self._follow = motion.Follower()

    def advance(self, frame: Pixels, continuous: bool, hint: Hint) -> np.ndarray | None:
        """The matrix from the last frame that came here to this one, or None if the way is lost."""
        before, self._sketch = self._sketch, motion.sketch(frame, self._working)
        step: np.ndarray | None = np.eye(3)
        if before is not None:
            step = self._measure(before, self._sketch, continuous, hint)
        if step is None:
            self._step = self._since_advance = np.eye(3)
            return None
        whole, self._since_advance = self._take(step), np.eye(3)
        return whole

    def glide(self, frame: Pixels) -> np.ndarray | None:
        """The same for a frame in between. If the way is not plain, the frame is left untaken."""
        if self._sketch is None or not self.registered:
            return None
        sketch = motion.sketch(frame, self._working)
        step = self._follow(self._sketch, sketch, self._step)
        if step is None and self._stays(self._sketch, sketch):
            step = np.eye(3)
        if step is None:
            return None
        self._sketch = sketch
        self.ground.skip_frame()
        return self._take(step)

    def observe(self, frame: Pixels, followed: bool, new_clip: bool) -> bool:
        """Bring the map up to date. Says whether ground that was lost has been found again."""
        assert self._sketch is not None
        just_lost = (self.registered or new_clip) and not followed
        if just_lost:
            self.ground.lose()
        worth_a_try = followed or new_clip or (just_lost and not motion.is_plain(self._sketch))
        joined = worth_a_try and self.ground.observe(self._sketch, frame)
        if just_lost and worth_a_try and not (joined or new_clip):
            self.ground.forget_newest()  # The frame may be a damaged one.
        self.registered = followed or joined
        return joined

    def _take(self, step: np.ndarray) -> np.ndarray:
        self._step, self._since_advance = step, step @ self._since_advance
        self.ground.move(step)
        depth = step[2] @ [self._working[0] / 2, self._working[1] / 2, 1]
        self.magnification += float(np.log2(abs(np.linalg.det(step) / depth**3))) / 2
        return np.asarray(self.from_sketch @ self._since_advance @ self.to_sketch)

    def _measure(
        self, before: np.ndarray, after: np.ndarray, continuous: bool, hint: Hint
    ) -> np.ndarray | None:
        if continuous and (step := self._follow(before, after, self._step)) is not None:
            return step
        if continuous and (shift := hint()) is not None:  # Features could be a whole pitch out.
            guess = np.eye(3)
            guess[:2, 2] = shift * self.to_sketch.diagonal()[:2]
            step = motion.follow(before, after, guess)
            if step is not None and motion.likeness(before, after, step) > motion.ALIKE:
                return step
        if self._stays(before, after):
            return np.eye(3)
        return motion.recognise(before, after, motion.describe(before), motion.describe(after))

    def _stays(self, before: np.ndarray, after: np.ndarray) -> bool:
        """A moving camera does not stop dead, and blank frames do not end a loss."""
        middle = np.array([self._working]) / 2
        resting = np.abs(motion.project(self._step, middle) - middle).max() < 1
        says_something = self.registered or not motion.is_plain(after)
        return bool(resting and says_something and motion.is_unchanged(before, after))
