"""The rule for every output of every command: only an earlier output of its kind is replaced."""

import itertools
import logging
import re
from collections.abc import Callable, Collection, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from cac_edge.errors import OutputError
from cac_edge.files import check_outputs
from cac_edge.outputs.signatures import Signature

log = logging.getLogger(__name__)

HEAD_BYTES = 2**16


class Kind(NamedTuple):
    """A kind of output, and how to recognise an earlier one."""

    name: str
    matches: Callable[[Path], bool]
    # Whether an earlier one came from a live source, and so cannot be made again.
    was_live: Callable[[Path], bool] = lambda _: False

    @classmethod
    def signed(cls, signature: Signature, live: Signature | None = None) -> "Kind":
        if live is None:
            return cls(signature.value, signature.is_on)
        return cls(signature.value, lambda p: signature.is_on(p) or live.is_on(p), live.is_on)


def starts_with(pattern: bytes) -> Callable[[Path], bool]:
    """A test of whether a file's first bytes match a regular expression."""

    def matches(path: Path) -> bool:
        with path.open("rb") as file:
            return bool(re.match(pattern, file.read(HEAD_BYTES)))

    return matches


def has_content(path: Path) -> bool:
    """False for an empty file, a pipe and a device, where writing destroys nothing."""
    return path.is_file() and path.stat().st_size > 0


def check_destinations(
    outputs: Sequence[tuple[Path, Kind]],
    inputs: Iterable[Path],
    overwrite: bool,
    keeps_live: bool = False,
) -> None:
    """Refuse, before any work, outputs that cannot be written or would destroy something.

    `overwrite` allows any file but an input. `keeps_live` says that the writers will keep what a
    live source left, and add to it.
    """
    check_outputs([path for path, _ in outputs], inputs)
    for path, kind in outputs:
        if overwrite or not has_content(path):
            continue
        if not kind.matches(path):
            raise refusal(path, f"exists and is no earlier {kind.name} of cac-edge's")
        if not keeps_live and kind.was_live(path):
            raise refusal(path, "was recorded from a live source and cannot be made again")


def refusal(path: Path, cause: str) -> OutputError:
    return OutputError(f"{path} {cause}; choose another name, or replace it with --overwrite")


def next_free(paths: Sequence[Path], taken: Collection[Path] = ()) -> list[Path]:
    """The paths with -2, or the first higher number that none has, after their stems."""
    choices = ([p.with_stem(f"{p.stem}-{number}") for p in paths] for number in itertools.count(2))
    free = next(each for each in choices if not any(p.exists() or p in taken for p in each))
    log.info("keeping %s, which a live source left, and writing %s", paths[0], free[0])
    return free
