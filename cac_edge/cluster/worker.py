"""What runs on a node: one loaded model, counting one file at a time."""

import logging
import socket
import tempfile
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import IO

import cac_edge
from cac_edge.cluster.job import Job
from cac_edge.cluster.recording import Note, Outcome, encode
from cac_edge.counter import Counter
from cac_edge.errors import BackendError, Error, InputError
from cac_edge.media.feed import MAX_PROBLEMS
from cac_edge.outputs.annotated import Annotator
from cac_edge.runtime import processor
from cac_edge.runtime.selection import AutoBackend


class _Notes(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self._notes: list[Note] = []

    def emit(self, record: logging.LogRecord) -> None:
        if len(self._notes) < MAX_PROBLEMS:
            self._notes.append((record.levelno, record.getMessage()))

    def take(self) -> list[Note]:
        notes, self._notes = self._notes, []
        return notes


class Worker:
    """Results wait on the node's disk until the driver has read them, so no length fills memory."""

    def start(self, job: Job, gpu: bool) -> list[Note]:
        if job.release != cac_edge.__version__:
            raise BackendError(
                f"the node {socket.gethostname()} has cac-edge {cac_edge.__version__}, and this "
                f"machine {job.release}; install the same release on all"
            )
        self._job, self._notes = job, _Notes()
        log = logging.getLogger("cac_edge")
        log.handlers = [self._notes]
        log.setLevel(logging.INFO)
        if not gpu:
            processor.use_one_core()  # The node's other cores have workers of their own.
        on_cpu = job.backend == "auto" and not gpu
        self._counter = Counter(
            job.model, partial(AutoBackend, gpu=False) if on_cpu else job.backend
        )
        job.prepare(self._counter)
        self._results: dict[str, IO[bytes]] = {}
        return self._notes.take()

    def count(self, file: Path, copy_suffix: str | None) -> Outcome:
        """Afterwards `read` gives the "ticks", and with a suffix the annotated "copy"."""
        for result in self._results.values():
            result.close()
        self._results = {"ticks": tempfile.TemporaryFile()}  # noqa: SIM115
        outcome = Outcome()
        with tempfile.TemporaryDirectory(prefix="cac-edge-") as folder:
            copy = Path(folder, f"copy{copy_suffix}")
            try:
                self._record(file, copy if copy_suffix else None, outcome)
            except InputError as error:
                outcome.error = str(error)
            except Error:
                raise
            except Exception as error:  # Such as no memory: still only this file's failure.
                outcome.error = f"{type(error).__name__}: {error}"
            if copy.exists():  # Once open it needs no name, and a killed worker leaves nothing.
                self._results["copy"], outcome.copy_bytes = copy.open("rb"), copy.stat().st_size
        outcome.notes = self._notes.take()
        return outcome

    def read(self, result: str, start: int, size: int) -> bytes:
        self._results[result].seek(start)
        return self._results[result].read(size)

    def _record(self, file: Path, copy: Path | None, outcome: Outcome) -> None:
        if not file.exists():
            raise InputError(
                f"the node {socket.gethostname()} cannot see {file}; every node needs the files "
                "at the same absolute path"
            )
        drawn = Annotator({file: copy} if copy else {})
        with self._job.stream(self._counter, file) as stream, closing(drawn):
            outcome.fps = stream.fps
            if copy:
                drawn.start(file, stream.fps)
            for tick in stream:
                if copy:
                    drawn.write(tick)
                outcome.tick_bytes += self._results["ticks"].write(encode(tick))
                outcome.frames += 1
