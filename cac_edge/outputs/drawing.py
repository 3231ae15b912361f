"""Marks and counts drawn on a frame."""

import cv2
import numpy as np

from cac_edge.result import Result

# BGR, one per target.
COLOURS = [(80, 60, 255), (255, 210, 0), (0, 220, 255), (255, 80, 220), (90, 230, 90)]
FONT = cv2.FONT_HERSHEY_SIMPLEX
SUBPIXEL_BITS = 3


def annotate(frame: np.ndarray, result: Result) -> np.ndarray:
    """A copy of the frame with a dot on each object, any heat map, and the counts in a corner."""
    picture = frame.copy()
    if result.heatmap is not None:
        heat = cv2.applyColorMap(
            cv2.convertScaleAbs(result.heatmap, alpha=255), cv2.COLORMAP_INFERNO
        )
        picture = cv2.addWeighted(frame, 0.5, heat, 0.5, 0)
    unit = 1 << SUBPIXEL_BITS
    if len(result.points):
        size = np.median((result.boxes[:, 2:] - result.boxes[:, :2]).min(axis=1))
        radius = max(round(size * 0.13 * unit), 2 * unit)
        centres = ((result.points - 0.5) * unit).round().astype(int).tolist()
        for centre, label in zip(centres, result.labels.tolist(), strict=True):
            rings = (((255, 255, 255), radius + max(radius // 3, unit)), (_colour(label), radius))
            for colour, reach in rings:
                cv2.circle(picture, centre, reach, colour, -1, cv2.LINE_AA, SUBPIXEL_BITS)

    scale = max(max(frame.shape) / 1300, 0.45)
    thickness, margin, top = max(round(1.5 * scale), 1), round(9 * scale), 0
    for label, (name, count) in enumerate(result.counts.items()):
        text = f"{name}: {count}"
        (width, height), _ = cv2.getTextSize(text, FONT, scale, thickness)
        bottom, left = top + height + 2 * margin, 3 * margin
        picture[top:bottom, : left + width + margin] //= 4
        middle = (left // 2, (top + bottom) // 2)
        cv2.circle(picture, middle, margin * 2 // 3, _colour(label), -1, cv2.LINE_AA)
        origin = (left, bottom - margin)
        cv2.putText(picture, text, origin, FONT, scale, (255, 255, 255), thickness, cv2.LINE_AA)
        top = bottom
    return picture


def _colour(label: int) -> tuple[int, int, int]:
    return COLOURS[label % len(COLOURS)]
