"""Keeping workers busy and their results stored, whichever of them die."""

import logging
import threading
from collections import deque
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from cac_edge.cluster.job import Job
from cac_edge.cluster.recording import Outcome
from cac_edge.cluster.store import Store, stamp
from cac_edge.cluster.worker import Worker
from cac_edge.errors import BackendError, Error
from cac_edge.runtime.selection import CPU_BACKENDS, GPU_BACKENDS

log = logging.getLogger(__name__)

MOST_DEATHS = 3  # On one file, or in a row while starting.
CHUNK_BYTES = 2**22
POLL_SECONDS = 0.25
PATIENCE_SECONDS = 30


class _Stopped(Exception):
    pass


def plan(resources: dict[str, float], backend: str) -> tuple[int, bool]:
    """How many workers the cluster has room for, and whether each has a GPU."""
    gpus, cpus = int(resources.get("GPU", 0)), int(resources.get("CPU", 0))
    if gpus and backend not in CPU_BACKENDS:
        return gpus, True
    if backend in GPU_BACKENDS or not cpus:
        kind = "GPU" if backend in GPU_BACKENDS else "CPU"
        raise BackendError(
            f"the cluster has no {kind}; declare some with `ray start --num-{kind.lower()}s`"
        )
    return cpus, False


class Pool:
    """A thread tends each worker. Only a worker that is ready takes a file, so one that the
    cluster has no room for holds nothing up."""

    def __init__(
        self, ray: Any, job: Job, store: Store, files: Sequence[Path], most_workers: int | None
    ) -> None:
        self._ray, self._store = ray, store
        room, self._gpu = plan(ray.cluster_resources(), job.backend)
        self._job = ray.put(job)
        # A node with more GPUs than declared CPUs must still use them all.
        self._actor = ray.remote(num_cpus=int(not self._gpu), num_gpus=int(self._gpu))(Worker)
        self._changed = threading.Condition()
        self._queue, self._unfinished = deque((file, 0) for file in files), set(files)
        self._said: set[str] = set()
        self._ready = 0
        self._stopping = False
        self._failure: Exception | None = None
        size = min(room, len(files), most_workers or room)
        log.info("workers: %d, each with a %s", size, "GPU" if self._gpu else "CPU core")
        self._threads = [threading.Thread(target=self._tend, daemon=True) for _ in range(size)]
        for thread in self._threads:
            thread.start()

    def wait_for(self, file: Path) -> None:
        with self._changed:
            while file in self._unfinished:
                if self._failure:
                    raise self._failure
                if not self._changed.wait(PATIENCE_SECONDS) and not self._ready:
                    self._say(logging.WARNING, "no worker has started yet; is the cluster busy?")

    def close(self) -> None:
        with self._changed:
            self._stopping = True
            self._changed.notify_all()
        for thread in self._threads:
            thread.join()

    def _tend(self) -> None:
        try:
            while True:
                self._work(self._start())
        except _Stopped:
            pass
        except Exception as error:
            with self._changed:
                self._failure = self._failure or error
                self._changed.notify_all()

    def _start(self) -> Any:
        for _ in range(MOST_DEATHS):
            worker = self._actor.remote()
            try:
                for level, text in self._get(worker.start.remote(self._job, self._gpu)):
                    self._say(level, text)
                return worker
            except self._ray.exceptions.RayError as error:
                cause = str(error).strip().splitlines()[-1]
        raise BackendError(f"a worker cannot start ({cause}); is cac-edge installed on every node?")

    def _work(self, worker: Any) -> None:
        """Returns when the worker has died."""
        with self._changed:
            self._ready += 1
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._queue or self._stopping)
                if self._stopping:
                    raise _Stopped
                file, deaths = self._queue.popleft()
            try:
                self._count(worker, file)
            except self._ray.exceptions.RayError:
                self._ray.kill(worker)  # It may only be out of reach.
                return self._lose(file, deaths + 1)
            self._finish(file)

    def _count(self, worker: Any, file: Path) -> None:
        before, copy = stamp(file), self._store.copies.get(file)
        outcome = self._get(worker.count.remote(file.absolute(), copy.suffix if copy else None))
        if outcome.copy_bytes:
            self._store.save_copy(file, self._chunks(worker, "copy", outcome.copy_bytes))
        self._store.save(file, before, outcome, self._chunks(worker, "ticks", outcome.tick_bytes))

    def _chunks(self, worker: Any, result: str, size: int) -> Iterator[bytes]:
        for start in range(0, size, CHUNK_BYTES):
            yield self._get(worker.read.remote(result, start, CHUNK_BYTES))

    def _lose(self, file: Path, deaths: int) -> None:
        with self._changed:
            self._ready -= 1
            if deaths < MOST_DEATHS:
                log.warning("a worker died while counting %s, which starts again", file)
                self._queue.appendleft((file, deaths))
                return self._changed.notify_all()
        self._store.save(file, "", Outcome(error=f"{deaths} workers died while counting it"), [])
        self._finish(file)

    def _finish(self, file: Path) -> None:
        with self._changed:
            self._unfinished.remove(file)
            self._changed.notify_all()

    def _get(self, reference: Any) -> Any:
        """Our own errors come through as they were raised."""
        while not self._ray.wait([reference], timeout=POLL_SECONDS)[0]:
            if self._stopping:
                raise _Stopped
        try:
            return self._ray.get(reference)
        except self._ray.exceptions.RayTaskError as error:
            if isinstance(error.cause, Error):
                raise error.cause from None
            raise

    def _say(self, level: int, text: str) -> None:
        """Once, however many workers say it."""
        with self._changed:
            if text not in self._said:
                self._said.add(text)
                log.log(level, "%s", text)
