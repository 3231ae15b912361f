"""Writing files so that a failure leaves the old one in place."""

import os
import secrets
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from cac_edge.errors import OutputError

PathLike = str | os.PathLike[str]


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Yield a draft path that takes the place of `path` when the block succeeds."""
    target = Path(os.path.realpath(path))
    draft = target.parent / f".{secrets.token_hex(6)}{target.suffix}"
    try:
        if target.exists() and not target.is_file():
            raise OSError("it is a folder or a device")
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield draft
            if target.exists():
                shutil.copymode(target, draft)
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise OutputError(f"cannot write {path}: {error.strerror or error}") from error


def check_outputs(outputs: Sequence[Path], inputs: Iterable[Path] = ()) -> None:
    """Refuse, before any work, outputs that cannot be written or would overwrite what is in use."""
    taken = {_identity(path): "an input" for path in inputs}
    folders = {path.parent for path in outputs}
    for path in outputs:
        if (identity := _identity(path)) in taken:
            raise OutputError(f"{path} is also {taken[identity]}; choose another name")
        taken[identity] = "another output"
        if path.is_dir() or path in folders:
            raise OutputError(f"{path} is a folder; give a file's name")
        nearest = next(place for place in (path, *path.absolute().parents) if place.exists())
        if nearest != path and not nearest.is_dir():
            raise OutputError(f"cannot write {path}: {nearest} is not a folder")
        if not os.access(nearest, os.W_OK):
            raise OutputError(f"cannot write {path}: no permission")


def _identity(path: Path) -> object:
    """Equal for two names of one file, through links too."""
    return path.stat()[1:3] if path.exists() else os.path.realpath(path)
