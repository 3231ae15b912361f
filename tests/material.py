"""Small generated images and data folders, and what to expect of them."""

import json

import cv2
import numpy as np

from cac_edge.evaluation import count_matches


def assert_found(points, true, radius=8, slack=1):
    """A part cut by the border may go either way."""
    assert max(len(points), len(true)) - count_matches(points, true, radius) <= slack


def resized(image, scale):
    return cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)


def write_set(folder, belt, frames=1):
    (folder / "images").mkdir(parents=True)
    entries = {}
    for index in range(frames):
        cv2.imwrite(str(folder / f"images/{index}.png"), belt[index].image)
        points = belt[index].washers
        boxes = np.hstack([points - 22, points + 22])
        examples = boxes[:3] if index else belt.examples()
        entries[f"{index}.png"] = {
            "points": points.tolist(),
            "boxes": boxes.tolist(),
            "box_examples_coordinates": examples[:, [[0, 1], [0, 3], [2, 3], [2, 1]]].tolist(),
        }
    (folder / "annotations.json").write_text(json.dumps(entries))


def write_material(folder, belt=None):
    rng = np.random.default_rng(0)
    if belt:
        write_set(folder / "real/washers", belt)
    (folder / "backgrounds").mkdir()
    cv2.imwrite(str(folder / "backgrounds/0.jpg"), rng.integers(60, 120, (90, 120, 3), np.uint8))
    for kind in range(3):
        sprite = np.zeros((40, 40, 4), np.uint8)
        cv2.ellipse(
            sprite, (20, 20), (19, 19 - 6 * kind), 0, 0, 360, (90 * kind, 200, 250, 255), -1
        )
        (folder / f"cutouts/drawn/{kind}").mkdir(parents=True)
        cv2.imwrite(str(folder / f"cutouts/drawn/{kind}/0.png"), sprite)
    return folder
