"""The files below a data folder, and which image each label speaks of."""

import os
import re
import unicodedata
from collections import defaultdict
from pathlib import Path, PureWindowsPath

from cac_edge.errors import InputError
from cac_edge.media.images import IMAGE_SUFFIXES, natural_key

MAX_FILES = 2_000_000
MAX_LABEL_BYTES = 2**30
SPLIT_FOLDER = re.compile(r"(train|val|test)(ing|id|idation|_data|\d*)")
ROLE_FOLDERS = {"images", "labels", "annotations", "ground_truth", "ground-truth", "dots"}


class NotLabelsError(InputError):
    """A file that may be about something else, and is an error only if nothing else has labels."""


class Folder:
    def __init__(self, root: Path, files: list[Path] | None = None) -> None:
        self.root = root
        self.files = _walk(root) if files is None else files
        self.images = [path for path in self.files if path.suffix.lower() in IMAGE_SUFFIXES]
        self._named: dict[str, list[Path]] = defaultdict(list)
        self._beside: dict[tuple[str, ...], list[Path]] = defaultdict(list)
        for image in self.images:
            for name in (image.name, image.stem):
                self._named[_key(name)].append(image)
                self._beside[(*_home(image), _key(name))].append(image)

    def with_suffix(self, *suffixes: str) -> list[Path]:
        return [path for path in self.files if path.suffix.lower() in suffixes]

    def named(self, name: str) -> list[Path]:
        """The images of this name, with or without its suffix."""
        return self._named.get(_key(PureWindowsPath(name).name), [])

    def image(self, name: str, label_file: Path, place: str) -> Path:
        """Tools save names with the folders of another machine, so those only settle a tie."""
        candidates = self._beside.get((*_home(label_file), _key(name))) or self.named(name)
        if split := self._split_of(label_file):  # Another split's image may share the name.
            candidates = [each for each in candidates if self._split_of(each) in (None, split)]
        if len(candidates) == 1:
            return candidates[0]
        if not candidates:
            raise InputError(f"{place}: there is no image {name!r} in {self.root}")
        given = PureWindowsPath(name)
        hints = {*label_file.parent.parts, *re.split(r"[_.-]", label_file.stem)}

        def likeness(image: Path) -> tuple[int, ...]:
            folders = set(image.parent.parts)
            return (
                len(folders & set(given.parts)),
                len(folders & hints),
                "images" in folders,
                given.name in (image.name, image.stem),
            )

        best, *others = sorted(candidates, key=likeness, reverse=True)
        if others and likeness(others[0]) == likeness(best):
            raise InputError(f"{place}: {name!r} could be {best} or {others[0]}; rename one")
        return best

    def _split_of(self, path: Path) -> str | None:
        below = path.absolute().parent.parts[len(self.root.absolute().parts) :]
        matches = (SPLIT_FOLDER.fullmatch(part.lower()) for part in below)
        return next((match[1] for match in matches if match), None)


def read_bytes(file: Path) -> bytes:
    try:
        if file.stat().st_size > MAX_LABEL_BYTES:
            raise InputError(f"{file} is over the limit of 1 GiB for a label file")
        return file.read_bytes()
    except OSError as error:
        raise InputError(f"cannot read {file}: {error.strerror}") from error


def read_lines(file: Path) -> list[str]:
    try:
        return read_bytes(file).decode("utf-8-sig").splitlines()
    except UnicodeError as error:
        raise InputError(f"{file} is not UTF-8 text; save it as UTF-8") from error


def _walk(root: Path) -> list[Path]:
    """Visible files, through links too, since data sets are often assembled from them."""
    files: list[Path] = []
    for folder, below, names in os.walk(root, followlinks=True):
        here = Path(folder).resolve()
        below[:] = [
            name
            for name in below
            if not name.startswith((".", "__MACOSX"))
            and not here.is_relative_to(Path(folder, name).resolve())
        ]
        files += [Path(folder, name) for name in names if not name.startswith(".")]
        if len(files) > MAX_FILES:
            raise InputError(f"{root} holds over {MAX_FILES:,} files; give the data's own folder")
    return sorted(files, key=natural_key)


def _home(path: Path) -> list[str]:
    """Equal for `a/images/train/1.jpg` and `a/labels/train/1.txt`."""
    return [part for part in path.parent.parts if part.lower() not in ROLE_FOLDERS]


def _key(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()
