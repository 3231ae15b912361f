"""Points in a file per image: dot images, and the MATLAB files of crowd sets."""

import re
from pathlib import Path

import cv2
import numpy as np

from cac_edge.errors import InputError
from cac_edge.labels.folder import Folder
from cac_edge.labels.labelled import LabelledImage
from cac_edge.media.images import image_size, read_image

DOTS_ENDING = re.compile(r"[ _.-]?dots?$", re.IGNORECASE)
DOT_FOLDERS = ("dot", "dots", "labels", "annotations")
MOST_DOTTED_SHARE = 0.2


def read_mat_files(folder: Folder) -> list[LabelledImage]:
    """ShanghaiTech's `GT_IMG_1.mat`, and UCF-QNRF's `img_0001_ann.mat`."""
    labelled = []
    for file in folder.with_suffix(".mat"):
        image = folder.image(re.sub(r"^GT_|_ann$", "", file.stem), file, str(file))
        points, size = _mat_points(file), image_size(image)
        # The published files have a few strays.
        if (abs(points / size - 0.5) > 0.52).any(axis=1).sum() > 0.05 * len(points):
            raise InputError(f"{file}: its points lie outside {image}, which may have been resized")
        labelled.append(LabelledImage.of(image, points))
    return labelled


def _mat_points(file: Path) -> np.ndarray:
    from scipy.io import loadmat  # Slow to import.

    try:
        content = loadmat(file, simplify_cells=True)
    except Exception as error:  # SciPy raises whatever its parser trips over.
        raise InputError(f"cannot read {file} as a MATLAB file (up to v7): {error}") from error
    key = "annPoints" if "annPoints" in content else "image_info.location"
    try:
        found = content[key] if key in content else content["image_info"]["location"]
        points = np.array(found, np.float64, ndmin=2)
        if not np.isfinite(points).all() or (points.size and points.shape[1:] != (2,)):
            raise ValueError
    except (IndexError, KeyError, TypeError, ValueError):
        raise InputError(f"{file}, key {key}: expected rows of finite x and y") from None
    return points.reshape(-1, 2)


def read_dot_images(folder: Folder) -> list[LabelledImage]:
    """`001dots.png` beside `001cell.png` or `001.png`, or `dots/001.png`."""
    dotted = [path for path in folder.images if _holds_dots(path.relative_to(folder.root))]
    photos = Folder(folder.root, sorted(set(folder.images) - set(dotted)))
    cells = {file: re.sub("dots?$", "cell", file.stem, flags=re.IGNORECASE) for file in dotted}
    names = {f: c if photos.named(c) else DOTS_ENDING.sub("", f.stem) for f, c in cells.items()}
    if not any(photos.named(name) for name in names.values()):
        return []  # They are photos that happen to have such names.
    labelled = []
    for file, name in names.items():
        image = photos.image(name, file, str(file))
        if (size := image_size(file)) != image_size(image):
            raise InputError(f"{file} is {size[0]}x{size[1]}, which is not the size of {image}")
        labelled.append(LabelledImage.of(image, _dots(file)))
    return labelled


def _holds_dots(path: Path) -> bool:
    return bool(DOTS_ENDING.search(path.stem) or {*map(str.lower, path.parts)} & {*DOT_FOLDERS})


def _dots(file: Path) -> np.ndarray:
    image = read_image(file)
    ground = np.median(image[::4, ::4], axis=(0, 1))
    contrast = cv2.absdiff(image, np.full_like(image, ground)).max(axis=2)
    lossy = file.suffix.lower() in (".jpg", ".jpeg", ".webp")
    marked = contrast > (contrast.max() // 3 if lossy else 0)
    if marked.mean() > MOST_DOTTED_SHARE or np.median(contrast) > 8:
        raise InputError(f"{file} should be plain, with one small dot per object")
    _, _, shapes, middles = cv2.connectedComponentsWithStats(marked.view(np.uint8))
    # Where dots are single pixels, two that touch are two objects.
    if len(shapes) > 1 and (shapes[1:, cv2.CC_STAT_AREA] == 1).mean() >= 0.5:
        return np.argwhere(marked)[:, ::-1] + 0.5
    return middles[1:] + 0.5
