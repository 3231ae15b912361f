"""Reading tracking videos, as folders of frames with boxes: ILSVRC VID's layout and MOT's."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from cac_edge.errors import InputError
from cac_edge.labels.folder import read_bytes, read_lines
from cac_edge.media.images import list_images


@dataclass(frozen=True, eq=False)
class Video:
    """One row per box."""

    frames: list[Path]
    frame_numbers: np.ndarray  # Positions in `frames`.
    tracks: np.ndarray
    classes: np.ndarray
    boxes: np.ndarray
    clear: np.ndarray  # Whether the object shows well enough to be matched.


Row = tuple[int, int, str, list[float], bool]


def read_videos(folder: Path) -> list[Video]:
    videos = [_read_mot(file) for file in sorted(folder.glob("**/gt/gt.txt"))]
    if (annotations := folder / "Annotations/VID/train").is_dir():
        sequences = defaultdict(list)
        for file in sorted(annotations.glob("**/*.xml")):
            sequences[folder / "Data/VID/train" / file.parent.relative_to(annotations)].append(file)
        videos += [_read_vid(*sequence) for sequence in sequences.items()]
    if not (videos := [video for video in videos if video is not None]):
        raise InputError(
            f"found no tracks in {folder}; expected SEQUENCE/gt/gt.txt (MOT) or "
            "Annotations/VID/train (ILSVRC VID)"
        )
    return videos  # type: ignore[return-value]


def _read_mot(file: Path) -> Video | None:
    frames = list_images(file.parents[1] / "img1")
    rows: list[Row] = []
    for number, line in enumerate(read_lines(file), start=1):
        if not line.strip():
            continue
        try:
            frame, track, x, y, width, height, *rest = map(float, line.replace(",", " ").split())
            if not (np.isfinite([track, x, y, width, height]).all() and min(width, height) > 0):
                raise ValueError("the box is empty or not finite")
            if not 1 <= frame <= len(frames):
                raise ValueError(f"img1 has frames 1 to {len(frames)}, not {frame:g}")
        except ValueError as error:
            raise InputError(
                f"{file}, line {number}: expected frame,id,left,top,width,height ({error})"
            ) from error
        # Since MOT16 a class and a visibility follow; before, a position in the world did.
        kind, visibility = rest[1:] if len(rest) == 3 else (1, 1)
        if not rest or rest[0]:
            box = [x - 1, y - 1, x - 1 + width, y - 1 + height]
            rows.append((int(frame) - 1, int(track), f"{kind:g}", box, not 0 <= visibility < 0.5))
    return _video(frames, rows)


def _read_vid(pictures: Path, files: list[Path]) -> Video | None:
    frames = {path.stem: path for path in list_images(pictures)}
    rows: list[Row] = []
    for number, file in enumerate(files):
        if file.stem not in frames:
            raise InputError(f"{file}: there is no frame {file.stem} in {pictures}")
        try:
            objects = ElementTree.fromstring(read_bytes(file)).findall("object")
        except ElementTree.ParseError as error:
            raise InputError(f"cannot read {file}: {error}") from error
        for each in objects:
            box = [_number(file, each, f"bndbox/{k}") for k in ("xmin", "ymin", "xmax", "ymax")]
            track, name = int(_number(file, each, "trackid")), each.findtext("name", "")
            if box[2] > box[0] and box[3] > box[1]:  # The published set has a few empty boxes.
                rows.append((number, track, name, box, True))
    return _video([frames[file.stem] for file in files], rows)


def _number(file: Path, element: ElementTree.Element, key: str) -> float:
    try:
        return float(round(float(element.findtext(key, ""))))
    except (OverflowError, ValueError):
        raise InputError(f"{file}, key object/{key}: expected a number") from None


def _video(frames: list[Path], rows: list[Row]) -> Video | None:
    if not any(clear for *_, clear in rows):
        return None
    return Video(frames, *map(np.array, zip(*rows, strict=True)))
