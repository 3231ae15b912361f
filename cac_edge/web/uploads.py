"""Taking an image from a request. Bodies wait on disk, and are decoded one at a time."""

import asyncio
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import numpy as np
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import UploadFile
from starlette.requests import Request

from cac_edge.errors import InputError
from cac_edge.web.pictures import read_upload

T = TypeVar("T")

_FILE = {"type": "string", "format": "binary"}
OPENAPI = {
    "requestBody": {
        "required": True,
        "content": {
            "application/octet-stream": {"schema": _FILE},
            "multipart/form-data": {"schema": {"type": "object", "properties": {"image": _FILE}}},
        },
    }
}


class Uploads:
    def __init__(self) -> None:
        self._turn = asyncio.Lock()

    async def use(self, request: Request, job: Callable[[np.ndarray], T]) -> T:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "upload")
            await _receive(request, path)
            async with self._turn:
                return await run_in_threadpool(lambda: job(read_upload(path)))


async def _receive(request: Request, path: Path) -> None:
    with path.open("wb") as file:
        if not request.headers.get("content-type", "").startswith("multipart/"):
            async for chunk in request.stream():
                file.write(chunk)
            return
        async with request.form(max_files=1) as form:
            parts = [part for _, part in form.multi_items()]
            if len(parts) != 1 or not isinstance(parts[0], UploadFile):
                raise InputError("a form must hold only the image's file; options go in the query")
            shutil.copyfileobj(parts[0].file, file)
