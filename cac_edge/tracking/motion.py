"""How the ground moved between two small grey pictures, as a 3x3 matrix, or None if unknown."""

from typing import Any

import cv2
import numpy as np

from cac_edge.pixels import Pixels
from cac_edge.scaling import stretch

WORKING_PIXELS = 320 * 200
LEAST_POINTS = 8
TOLERANCE_PX = 0.8
WINDOW = 13  # Pixels across the patch that optical flow follows.
CORNERS, CORNER_USES = 140, 4
EXACT_PX = 0.08  # A mean error that leaves nothing to explain.
ALIKE = 0.75  # The `likeness` of two pictures of one place.
Features = tuple[np.ndarray, np.ndarray]  # ORB's points and descriptors.


def working_size(width: int, height: int) -> tuple[int, int]:
    scale = min((WORKING_PIXELS / (width * height)) ** 0.5, 1)
    return max(round(width * scale), 32), max(round(height * scale), 32)


def sketch(frame: Pixels, size: tuple[int, int]) -> np.ndarray:
    """Small, grey, and with changes of light taken out."""
    grey = cv2.cvtColor(stretch(frame, *size), cv2.COLOR_BGR2GRAY)
    return cv2.addWeighted(grey, 1, cv2.blur(grey, (41, 41)), -1, 128)


def project(matrices: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Through one matrix or a stack of them. What lies beyond the horizon goes far away."""
    moved = matrices[..., :2] @ points.swapaxes(-1, -2) + matrices[..., 2:]
    places, depths = moved[..., :2, :], moved[..., 2:, :]
    return np.where(depths > 1e-12, places / np.maximum(depths, 1e-12), 1e9).swapaxes(-1, -2)


def follow(
    before: np.ndarray, after: np.ndarray, guess: np.ndarray, rigid: bool = False
) -> np.ndarray | None:
    """By optical flow, from a guess that is a few percent of the picture out at most."""
    return _follow(before, after, guess, rigid, None)[0]


class Follower:
    """`follow` from each picture to the next. After an exact fit, half its corners serve again."""

    def __init__(self) -> None:
        self._corners: np.ndarray | None = None
        self._in: np.ndarray | None = None  # The picture that they are placed in.
        self._uses = 0

    def __call__(
        self, before: np.ndarray, after: np.ndarray, guess: np.ndarray
    ) -> np.ndarray | None:
        matrix, self._uses = None, self._uses + 1
        if before is self._in and self._corners is not None and self._uses < CORNER_USES:
            matrix, self._corners = _follow(before, after, guess, True, self._corners)
        if matrix is None or self._corners is None:
            (matrix, corners), self._uses = _follow(before, after, guess, False, None), 0
            self._corners = None if corners is None else corners[::2]
        self._in = after
        return matrix


def _follow(
    before: np.ndarray,
    after: np.ndarray,
    guess: np.ndarray,
    rigid: bool,
    corners: np.ndarray | None,
) -> tuple[np.ndarray | None, np.ndarray | None]:
    """From any known corners of `before`. If the fit is exact, also gives them in `after`."""
    size = after.shape[::-1]
    flags = cv2.INTER_LINEAR
    warped = cv2.warpPerspective(before, guess, size, flags=flags, borderMode=cv2.BORDER_REPLICATE)
    if corners is None:
        shared = cv2.erode(_covered(before, guess, size), np.ones((WINDOW, WINDOW), np.uint8))
        # Spread out, so that one large moving thing cannot outvote the ground.
        starts = cv2.goodFeaturesToTrack(warped, CORNERS, 0.003, 11, mask=shared)
    else:
        moved = project(guess, corners)
        inside = (np.minimum(moved, corners) > WINDOW / 2) & (
            np.maximum(moved, corners) < np.subtract(size, WINDOW / 2)
        )
        starts = np.ascontiguousarray(moved[inside.all(axis=1), None], np.float32)
    if starts is None or len(starts) < LEAST_POINTS:
        return None, None
    flow: Any = cv2.calcOpticalFlowPyrLK
    levels = 3 if corners is None else 1  # Known corners serve only while the guess is good.
    flags = cv2.OPTFLOW_LK_GET_MIN_EIGENVALS  # In place of errors, which take time.
    ends, found, _ = flow(
        warped, after, starts, None, None, None, (WINDOW,) * 2, levels, flags=flags
    )
    # On plain ground only the strongest corners, which come first, are more than noise.
    for most in (len(starts), 20):
        used = np.flatnonzero(found[:most])
        change = _fit(starts[used, 0], ends[used, 0], TOLERANCE_PX, rigid, most * 0.35)
        if change is not None and np.ptp(change[1], axis=0).max() >= 0.25 * min(size):
            places = project(change[0], starts[:, 0])
            many = len(starts) >= 0.85 * (CORNERS if corners is None else len(corners))
            exact = many and _error(places, ends[:, 0]) < EXACT_PX and not change[0][2, :2].any()
            return change[0] @ guess, places if exact else None
    return None, None


def describe(picture: np.ndarray) -> Features:
    orb = cv2.ORB.create(500, nlevels=5, edgeThreshold=12, patchSize=21, fastThreshold=6)
    points, descriptors = orb.detectAndCompute(picture, None)
    return np.array([point.pt for point in points], np.float32), descriptors


def recognise(
    before: np.ndarray, after: np.ndarray, known: Features, seen: Features
) -> np.ndarray | None:
    """With no guess, from the features of each picture."""
    if min(len(known[0]), len(seen[0])) < LEAST_POINTS:
        return None
    matches = cv2.BFMatcher(cv2.NORM_HAMMING, crossCheck=True).match(known[1], seen[1])
    pairs = np.array([(m.queryIdx, m.trainIdx) for m in matches if m.distance < 55]).reshape(-1, 2)
    rough = _fit(known[0][pairs[:, 0].astype(int)], seen[0][pairs[:, 1].astype(int)], 4, True, 0)
    if rough is None or not 0.1 < np.linalg.det(rough[0]) < 10:
        return None
    matrix = follow(before, after, rough[0])
    # Rows of like objects match in many places, so the pictures themselves must agree.
    return matrix if matrix is not None and likeness(before, after, matrix) > ALIKE else None


def likeness(before: np.ndarray, after: np.ndarray, matrix: np.ndarray) -> float:
    """Their correlation where they overlap."""
    size = after.shape[::-1]
    shared = _covered(before, matrix, size) > 0
    if shared.mean() < 0.1:
        return 0
    first, second = cv2.warpPerspective(before, matrix, size)[shared], after[shared]
    return float(cv2.matchTemplate(first[None], second[None], cv2.TM_CCOEFF_NORMED)[0, 0])


def is_plain(picture: np.ndarray) -> bool:
    return bool(picture.std() < 2)


def is_unchanged(before: np.ndarray, after: np.ndarray) -> bool:
    """A fixed camera on a ground too plain to follow, where only a few things move."""
    changed = cv2.blur(cv2.absdiff(before, after), (3, 3)) > 8
    return bool(changed.mean() < 0.2) and is_plain(before) == is_plain(after)


def _covered(picture: np.ndarray, matrix: np.ndarray, size: tuple[int, ...]) -> np.ndarray:
    return cv2.warpPerspective(np.ones_like(picture), matrix, size, flags=cv2.INTER_NEAREST)


def _error(foreseen: np.ndarray, seen: np.ndarray) -> float:
    return float(np.minimum(np.hypot(*(foreseen - seen).T), 1).mean())


def _fit(
    starts: np.ndarray, ends: np.ndarray, tolerance: float, rigid: bool, least: float
) -> tuple[np.ndarray, np.ndarray] | None:
    """The motion that most points share, and those points.

    Perspective is allowed only where it is plain to see, since its errors grow with distance.
    """
    if len(starts) < LEAST_POINTS:
        return None
    similar, agree = cv2.estimateAffinePartial2D(starts, ends, None, cv2.RANSAC, tolerance, 1500)
    if similar is None:
        return None
    matrix = np.vstack([similar, [0, 0, 1]])

    def error(candidate: np.ndarray) -> float:
        return _error(project(candidate, starts), ends)

    if not rigid and error(matrix) > EXACT_PX:
        tilted, agree_too = cv2.findHomography(starts, ends, cv2.RANSAC, tolerance, maxIters=200)
        if tilted is not None and error(tilted) < 0.75 * error(matrix):
            matrix, agree = tilted, agree_too
    agreeing = starts[agree.ravel() > 0]
    sound = len(agreeing) >= max(least, LEAST_POINTS) and np.isfinite(matrix).all()
    return (matrix, agreeing) if sound and np.linalg.det(matrix) > 0.01 else None
