"""The set-up file: cameras, and what to count on each. docs/serve.md describes it."""

import hashlib
import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from cac_edge.decoding import check_threshold
from cac_edge.errors import InputError
from cac_edge.exemplars import Exemplars
from cac_edge.files import replacing
from cac_edge.media.address import Address, locate
from cac_edge.media.redaction import MASK
from cac_edge.tracking.census import MOST_TARGETS
from cac_edge.tracking.regions import Line, Zone, check_in_frame
from cac_edge.tracking.tally import Tally

VERSION = 1
MOST_BYTES = 64 * 2**20
HEADING = "# A cac-edge set-up. The page rewrites this file, and keeps no other comment.\n"
SHAPES: dict[type, str] = {str: "one value", list: "a list", dict: "entries as `name: value`"}


@dataclass(frozen=True)
class CameraSetup:
    name: str
    source: str = field(repr=False)  # As the file has it, which may be with a password.
    targets: tuple[str, ...] = ()
    threshold: float | None = None
    size: tuple[int, int] | None = None  # Of the frame that the lines and zones were drawn on.
    lines: tuple[Line, ...] = ()
    zones: tuple[Zone, ...] = ()
    key: str = ""  # Tells apart sources that differ only in a part that was not saved.

    def __post_init__(self) -> None:
        name = self.name
        if not (name.strip(". ") and name.isprintable()) or "/" in name:
            raise InputError(f"a camera's name must be printable text with no slash, not {name!r}")
        check_threshold(self.threshold)
        if len({*self.targets}) < len(self.targets) or len(self.targets) > MOST_TARGETS:
            raise InputError(f"a camera takes up to {MOST_TARGETS} targets, each once")
        self.tally()
        if self.size:
            check_in_frame([*self.lines, *self.zones], np.array(self.size))

    def tally(self) -> Tally:
        return Tally(self.lines, self.zones, size=self.size)


@dataclass(frozen=True)
class Setup:
    path: Path
    model: str | None = None  # None leaves the choice to `default_model`.
    cameras: tuple[CameraSetup, ...] = ()
    targets: dict[str, Exemplars] = field(default_factory=dict)
    exemplar_files: tuple[Path, ...] = field(default=(), compare=False)  # That targets came from.

    def __post_init__(self) -> None:
        if len({camera.name for camera in self.cameras}) < len(self.cameras):
            raise InputError("two cameras share a name")
        for camera in self.cameras:
            if missing := [name for name in camera.targets if name not in self.targets]:
                raise InputError(f"there are no examples of the target {missing[0]!r}")

    @classmethod
    def load(cls, path: Path) -> "Setup":
        try:
            if path.stat().st_size > MOST_BYTES:
                raise InputError(f"it is over {MOST_BYTES // 2**20} MB")
            return _parsed(path, yaml.load(path.read_bytes(), _Loader))
        except yaml.MarkedYAMLError as error:  # Its own message quotes the line, password and all.
            line = error.problem_mark.line + 1 if error.problem_mark else 1
            cause = f"line {line} is not valid YAML ({error.problem})"
        except yaml.YAMLError:
            cause = "it is not UTF-8 text"
        except (OSError, ValueError) as error:
            cause = getattr(error, "strerror", None) or str(error)
        raise InputError(f"cannot use the set-up {path}: {cause}")

    def save(self) -> None:
        content = {
            "version": VERSION,
            **({"model": self.model} if self.model else {}),
            "cameras": [_described(camera) for camera in self.cameras],
            "targets": {name: bytes(each) for name, each in self.targets.items()},
        }
        text = yaml.dump(
            content, None, _Dumper, default_flow_style=None, allow_unicode=True, sort_keys=False
        )
        if len(text) > MOST_BYTES * 0.9:
            raise InputError("the set-up has no room for more examples; remove a target")
        with replacing(self.path) as draft:
            draft.touch(0o600)  # It holds pictures, and a password if someone wrote one in.
            draft.write_text(HEADING + text, "utf-8")

    @property
    def model_place(self) -> str | None:
        return self.model and self._beside(self.model)

    def place(self, camera: CameraSetup) -> Path | Address:
        found = locate(self._beside(camera.source))
        return self.path.parent / camera.source if isinstance(found, Path) else found

    def exemplars(self, camera: CameraSetup) -> list[Exemplars]:
        return [self.targets[name] for name in camera.targets]

    def camera_at(self, place: Path | Address, but: Sequence[str] = ()) -> CameraSetup | None:
        """The camera with this source, whatever its password, unless it is named in `but`."""
        text, key = _text(place), _key(place)
        alike = (each for each in self.cameras if _text(self.place(each)) == text)
        matching = (each for each in alike if (_key(self.place(each)) or each.key) == key)
        return next((each for each in matching if each.name not in but), None)

    def with_source(self, place: Path | Address) -> "Setup":
        """With one more camera, whose password is not kept."""
        stem = "".join(filter(str.isprintable, place.stem)).strip(". ") or "camera"
        names = (stem if number == 1 else f"{stem}-{number}" for number in count(1))
        taken = {camera.name for camera in self.cameras}
        name = next(name for name in names if name not in taken)
        camera = CameraSetup(name, _text(place), key=_key(place))
        return replace(self, cameras=(*self.cameras, camera))

    def with_camera(self, changed: CameraSetup) -> "Setup":
        """The examples of a target go when the last camera stops counting it."""
        cameras = tuple(changed if each.name == changed.name else each for each in self.cameras)
        before, after = ({n for c in each for n in c.targets} for each in (self.cameras, cameras))
        targets = {n: each for n, each in self.targets.items() if n not in before - after}
        return replace(self, cameras=cameras, targets=targets)

    def _beside(self, text: str) -> str:
        return str(self.path.parent / text) if os.path.exists(self.path.parent / text) else text


def check_openable(place: Path | Address) -> None:
    if isinstance(place, Address) and MASK in place.text:
        raise InputError(
            f"the password of {place} was not saved; give the address on the command line, or "
            "write it into the set-up file"
        )


def _text(place: Path | Address) -> str:
    if isinstance(place, Path):
        return os.path.abspath(place)
    return str(place) if MASK in str(place) else place.text


def _key(place: Path | Address) -> str:
    """A slow hash of a path that holds a secret, such as a stream key. Logins may change."""
    path = "" if isinstance(place, Path) else place.text.rpartition("@")[2].partition("?")[0]
    shown = str(place).rpartition("@")[2].partition("?")[0]
    if MASK in path or MASK not in shown or not path:
        return ""
    return hashlib.scrypt(path.encode(), salt=shown.encode(), n=2**14, r=8, p=1, dklen=3).hex()


class _Loader(getattr(yaml, "CSafeLoader", yaml.SafeLoader)):  # type: ignore[misc]
    """Every plain value is text, so that names such as `no` and `010` stay as they were typed."""

    yaml_implicit_resolvers: dict[str, Any] = {}  # noqa: RUF012

    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        mapping = super().construct_mapping(node, deep)
        if len(mapping) < len(node.value):
            raise ValueError(f"the entry at line {node.start_mark.line + 1} has a key twice")
        return mapping


_Dumper = getattr(yaml, "CSafeDumper", yaml.SafeDumper)


def _described(camera: CameraSetup) -> dict[str, Any]:
    content = {
        "name": camera.name,
        "source": camera.source,
        "key": camera.key,
        "targets": list(camera.targets),
        "threshold": camera.threshold,
        "size": camera.size and list(camera.size),
        "lines": {line.name: np.ravel(line.points).tolist() for line in camera.lines},
        "zones": {zone.name: np.ravel(zone.points).tolist() for zone in camera.zones},
    }
    return {key: value for key, value in content.items() if value}


def _parsed(path: Path, content: Any) -> Setup:
    top = _entries(content, "the file", version=str, model=str, cameras=list, targets=dict)
    if top.get("version", "1") != str(VERSION):
        raise InputError(f"it has format version {top['version']}; upgrade cac-edge")
    targets, files = {}, []
    for name, value in top.get("targets", {}).items():
        if not isinstance(value, bytes | str):
            raise InputError(f"the target {name!r} must be the path of an exemplar file")
        place, packed = (name, value) if isinstance(value, bytes) else (path.parent / value, None)
        targets[name] = replace(Exemplars.load(place, packed), name=name)
        files += [place] if isinstance(place, Path) else []
    cameras = tuple(map(_camera, top.get("cameras", [])))
    return Setup(path, top.get("model"), cameras, targets, tuple(files))


def _camera(content: Any) -> CameraSetup:
    kinds = {"targets": list, "threshold": str, "size": list, "lines": dict, "zones": dict}
    given = _entries(content, "a camera", name=str, source=str, key=str, **kinds)
    if not {"name", "source"} <= given.keys():
        raise InputError("each camera needs a name and a source")
    lines = {name: _pairs(name, value, 2) for name, value in given.get("lines", {}).items()}
    (width, height), *_ = _pairs("size", given["size"], 1) if "size" in given else [(0, 0)]
    if not all(isinstance(name, str) for name in given.get("targets", [])):
        raise InputError("a camera's targets must be a list of names")
    return CameraSetup(
        given["name"],
        given["source"],
        tuple(given.get("targets", [])),
        float(given["threshold"]) if "threshold" in given else None,
        (round(width), round(height)) if "size" in given else None,
        tuple(Line(name, *ends) for name, ends in lines.items()),
        tuple(Zone(name, _pairs(name, value)) for name, value in given.get("zones", {}).items()),
        given.get("key", ""),
    )


def _entries(content: Any, what: str, **kinds: type) -> dict[str, Any]:
    """Those of a mapping that have a value."""
    if not isinstance(content, dict) or not content.keys() <= kinds.keys():
        raise InputError(f"{what} may have only the keys {', '.join(kinds)}")
    entries = {key: value for key, value in content.items() if value != ""}
    for key, value in entries.items():
        if not isinstance(value, kinds[key]):
            raise InputError(f"{key} must be {SHAPES[kinds[key]]}")
    return entries


def _pairs(name: str, value: Any, wanted: int = 0) -> Any:
    if isinstance(value, list) and all(isinstance(each, str) for each in value):
        numbers = np.array(value, float)
        if len(numbers) == (2 * wanted or len(numbers) // 2 * 2) and np.isfinite(numbers).all():
            return numbers.reshape(-1, 2).tolist()
    raise InputError(f"{name!r} must be a list of {2 * wanted or 'an even count of'} numbers")
