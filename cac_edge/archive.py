"""The container of model and exemplar files: NumPy arrays and a versioned JSON header, zipped."""

import io
import json
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from cac_edge.errors import Error
from cac_edge.files import PathLike, replacing

HEADER = "header.json"
MAX_UNPACKED_BYTES = 2**30


@dataclass(frozen=True)
class Format:
    name: str
    version: int
    error: type[Error]

    def write(self, path: PathLike, header: dict[str, Any], arrays: dict[str, np.ndarray]) -> None:
        with replacing(path) as draft:
            draft.write_bytes(self.pack(header, arrays))

    def pack(self, header: dict[str, Any], arrays: dict[str, np.ndarray]) -> bytes:
        header, content = {"format": self.name, "version": self.version, **header}, io.BytesIO()
        with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
            with archive.open(HEADER, "w") as member:
                member.write(json.dumps(header, indent=1).encode())
            for name, array in arrays.items():
                with archive.open(f"{name}.npy", "w") as member:
                    np.save(member, array, allow_pickle=False)
        return content.getvalue()

    @contextmanager
    def read(
        self, path: PathLike, content: bytes | None = None
    ) -> Iterator[tuple[dict[str, Any], dict[str, np.ndarray]]]:
        """Yield the header and arrays. What the block finds wrong with them counts as damage.

        With `content`, the path only names it in errors.
        """
        try:
            with zipfile.ZipFile(path if content is None else io.BytesIO(content)) as archive:
                if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
                    raise ValueError("it unpacks to more than 1 GiB")
                header = json.loads(archive.read(HEADER))
                self._check(path, header)
                arrays = {
                    name.removesuffix(".npy"): np.lib.format.read_array(archive.open(name))
                    for name in archive.namelist()
                    if name != HEADER
                }
            yield header, arrays
        except Error:
            raise
        except OSError as error:
            raise self.error(f"cannot read {path}: {error.strerror or error}") from error
        except _DAMAGE as error:
            raise self.error(f"{path} is damaged or not a {self.name} file ({error})") from error

    def matches(self, path: PathLike) -> bool:
        """Whether the file is of this format, in any version."""
        try:
            with zipfile.ZipFile(path) as archive, archive.open(HEADER) as header:
                return bool(json.load(header)["format"] == self.name)
        except _DAMAGE:
            return False

    def _check(self, path: PathLike, header: dict[str, Any]) -> None:
        if header["format"] != self.name:
            raise self.error(f"{path} is a {header['format']} file, not a {self.name} file")
        if header["version"] not in range(1, self.version + 1):
            raise self.error(
                f"{path} has format version {header['version']}, and this release reads up to "
                f"{self.version}; upgrade cac-edge"
            )


_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    KeyError,
    MemoryError,
    RuntimeError,
    TypeError,
    ValueError,
)
