"""What the server serves: a set-up, its cameras on one shared model, and their totals."""

import logging
import sqlite3
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path
from typing import Any

import filelock

from cac_edge.counter import Counter
from cac_edge.errors import InputError
from cac_edge.exemplars import Exemplars
from cac_edge.files import check_outputs
from cac_edge.media.address import Address
from cac_edge.media.sources import refuse_media_name
from cac_edge.model_file import Model, default_model
from cac_edge.outputs.mqtt import Mqtt
from cac_edge.setup_file import CameraSetup, Setup
from cac_edge.tracking.tick import NO_POINTS
from cac_edge.web.ledger import Ledger, Standing
from cac_edge.web.watch import Watch

log = logging.getLogger(__name__)

RECORD_SECONDS = 1
MOST_CAMERAS = 64


class Station:
    """Watches `places`, or with none the set-up's own. Every change is saved before it applies."""

    def __init__(
        self,
        config: Path,
        places: Sequence[Path | Address] = (),
        model: str | None = None,
        backend: str = "auto",
        mqtt: str | None = None,
        network_fps: float | None = None,
        teach: bool = True,
    ) -> None:
        refuse_media_name(config)
        self._lock, self._closing = threading.Lock(), threading.Event()
        stored = Setup.load(config) if config.exists() else Setup(config)
        self._stamp = _stamp(config)
        if model:
            model = str(Path(model).absolute()) if Path(model).is_file() else model
        self.setup, watched = _with_places(replace(stored, model=model or stored.model), places)
        if not 0 < len(watched) <= MOST_CAMERAS:
            raise InputError(f"give 1 to {MOST_CAMERAS} sources, or a --config that has cameras")
        self._model = self.setup.model_place or default_model(photos=False)
        loaded = Model.load(self._model)
        if not loaded.spec.finds_points:
            raise InputError(NO_POINTS)
        self.default_threshold = loaded.spec.threshold

        with ExitStack() as stack:
            self.counter = Counter(loaded, backend)
            self._backend, self._loading = backend, threading.Lock()
            self._counters = {self._model: self.counter}
            stack.callback(self._close_counters)
            publisher = stack.enter_context(closing(Mqtt(mqtt))) if mqtt else None
            totals = config.with_name(f"{config.name}.totals")
            check_outputs([totals])
            try:
                stack.enter_context(filelock.FileLock(f"{totals}.lock", timeout=0))
            except filelock.Timeout:
                raise InputError(f"another server is using {config}; give --config") from None
            self.ledger = stack.enter_context(closing(Ledger(totals)))
            self.counter.warmup()
            if self.setup != stored:
                self._save(self.setup)
            self.watches: dict[str, Watch] = {}
            self._recorder = threading.Thread(target=self._keep_recording, daemon=True)
            self._recorder.start()
            stack.callback(self._stop)
            for name, place in watched.items():
                camera, known = self.camera(name), any(c.name == name for c in stored.cameras)
                standing = self.ledger.standings.get(name) if known else None
                orders = camera, self.setup.exemplars(camera), standing or Standing({})
                self.watches[name] = Watch(
                    place, *orders, self.counter, self._model, network_fps, teach, publisher
                )
            self.close = stack.pop_all().close

    def photo_counter(self) -> Counter:
        """What counts uploaded photos. A model of its own is loaded only when it is needed."""
        model = self._model if self.setup.model else default_model(photos=True)
        with self._loading:
            if model not in self._counters:
                self._counters[model] = Counter(model, self._backend)
            return self._counters[model]

    def camera(self, name: str) -> CameraSetup:
        return next(camera for camera in self.setup.cameras if camera.name == name)

    def adjust(self, name: str, **changes: Any) -> None:
        self._change(lambda setup: setup.with_camera(replace(self.camera(name), **changes)))

    def add_examples(self, name: str, examples: Exemplars) -> None:
        """They join any that the target has, for every camera that counts it."""

        def added(setup: Setup) -> Setup:
            camera, earlier = self.camera(name), setup.targets.get(examples.name)
            targets = setup.targets | {examples.name: earlier + examples if earlier else examples}
            counted = tuple(dict.fromkeys([*camera.targets, examples.name]))
            return replace(setup, targets=targets).with_camera(replace(camera, targets=counted))

        self._change(added)

    def reset(self, name: str) -> None:
        with self._lock:
            camera = self.camera(name)
            self.watches[name].configure(camera, self.setup.exemplars(camera), reset=True)

    def _change(self, changed: Callable[[Setup], Setup]) -> None:
        with self._lock:
            self._save(changed(self.setup))
            for name, watch in self.watches.items():
                camera = self.camera(name)
                watch.configure(camera, self.setup.exemplars(camera))

    def _save(self, setup: Setup) -> None:
        if _stamp(setup.path) not in (self._stamp, None):
            raise InputError("the set-up file has been edited; restart the server to use it")
        setup.save()
        self.setup, self._stamp = setup, _stamp(setup.path)

    def _keep_recording(self) -> None:
        failure, last = "", False
        while not last:
            last = self._closing.wait(RECORD_SECONDS)
            try:
                for name, watch in list(self.watches.items()):
                    self.ledger.record(name, watch.standing, time.time())
                failure = ""
            except sqlite3.Error as error:  # A full disk must not stop the counting.
                if str(error) != failure:
                    log.error("cannot save the totals: %s", error)
                failure = str(error)

    def _close_counters(self) -> None:
        with self._loading:
            for counter in self._counters.values():
                counter.close()

    def _stop(self) -> None:
        for watch in self.watches.values():
            watch.stop()
        for watch in self.watches.values():
            watch.join()
        self._closing.set()
        self._recorder.join()


def _with_places(
    setup: Setup, places: Sequence[Path | Address]
) -> tuple[Setup, dict[str, Path | Address]]:
    """The set-up with a camera for each place, and the places by their cameras' names."""
    watched: dict[str, Path | Address] = {}
    for place in places:
        if not (camera := setup.camera_at(place, but=list(watched))):
            setup = setup.with_source(place)
            camera = setup.cameras[-1]
        watched[camera.name] = place
    return setup, watched or {camera.name: setup.place(camera) for camera in setup.cameras}


def _stamp(path: Path) -> int | None:
    return path.stat().st_mtime_ns if path.exists() else None
