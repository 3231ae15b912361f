"""Marks and counts drawn on a frame."""

import cv2
import numpy as np

from cac_edge.result import Result
from cac_edge.tracking.regions import Line
from cac_edge.tracking.tick import Tick

Colour = tuple[int, int, int]
# BGR, one per target.
COLOURS = [(80, 60, 255), (255, 210, 0), (0, 220, 255), (255, 80, 220), (90, 230, 90)]
WHITE, REGION, ALERT = (255, 255, 255), (120, 255, 170), (0, 140, 255)
FONT = cv2.FONT_HERSHEY_SIMPLEX
SUBPIXEL_BITS = 3


def annotate(frame: np.ndarray, result: Result) -> np.ndarray:
    """A copy of the frame with a dot on each object, any heat map, and the counts in a corner."""
    picture = _marked(frame, result)
    counts = enumerate(result.counts.items())
    _legend(picture, [(f"{name}: {count}", _colour(label)) for label, (name, count) in counts])
    return picture


def annotate_tick(tick: Tick, totals: bool) -> np.ndarray:
    """The same for the objects in view, with the lines and zones, and with `totals` if wanted."""
    picture = _marked(tick.frame, tick.steady)
    rows = []
    for label, (name, count) in enumerate(tick.steady.counts.items()):
        total = f" in view, {tick.targets[name].total} in total" if totals and tick.targets else ""
        rows.append((f"{name}: {count}{total}", _colour(label)))
    scale = _scale(picture)
    thickness = max(round(3 * scale), 2)
    for region in tick.regions:
        corners = np.round(region.points).astype(np.int32)
        cv2.polylines(picture, [corners], True, REGION, thickness, cv2.LINE_AA)
        middle = np.mean(region.points, axis=0)
        if isinstance(region, Line):
            tip = middle + 45 * scale * region.forward
            ends = np.round([middle, tip]).astype(int).tolist()
            cv2.arrowedLine(picture, ends[0], ends[1], REGION, thickness, cv2.LINE_AA, 0, 0.35)
            forward, backward = tick.lines[region.name]
            rows.append((f"{region.name}: {forward} forward, {backward} backward", REGION))
        else:
            rows.append((f"{region.name}: {tick.zones[region.name]}", REGION))
        place = (middle + np.array([8, -8]) * scale).astype(int).tolist()
        cv2.putText(picture, region.name, place, FONT, scale, REGION, thickness // 2, cv2.LINE_AA)
    _legend(picture, rows if tick.registered else [*rows, ("camera motion unknown", ALERT)])
    return picture


def _marked(frame: np.ndarray, result: Result) -> np.ndarray:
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
            rings = ((WHITE, radius + max(radius // 3, unit)), (_colour(label), radius))
            for colour, reach in rings:
                cv2.circle(picture, centre, reach, colour, -1, cv2.LINE_AA, SUBPIXEL_BITS)
    return picture


def _legend(picture: np.ndarray, rows: list[tuple[str, Colour]]) -> None:
    scale = _scale(picture)
    thickness, margin, top = max(round(1.5 * scale), 1), round(9 * scale), 0
    for text, colour in rows:
        (width, height), _ = cv2.getTextSize(text, FONT, scale, thickness)
        bottom, left = top + height + 2 * margin, 3 * margin
        picture[top:bottom, : left + width + margin] //= 4
        middle = (left // 2, (top + bottom) // 2)
        cv2.circle(picture, middle, margin * 2 // 3, colour, -1, cv2.LINE_AA)
        origin = (left, bottom - margin)
        cv2.putText(picture, text, origin, FONT, scale, WHITE, thickness, cv2.LINE_AA)
        top = bottom


def _scale(picture: np.ndarray) -> float:
    return max(min(max(picture.shape), 3 * min(picture.shape[:2])) / 1300, 0.45)


def _colour(label: int) -> Colour:
    return COLOURS[label % len(COLOURS)]
