"""The per-frame path of models that take no examples and find no points, such as GCNet."""

from concurrent.futures import Executor

import cv2
import numpy as np

from cac_edge.decoding import Settings
from cac_edge.embedding import Embedder
from cac_edge.exemplars import DEFAULT_NAME
from cac_edge.pixels import Pixels
from cac_edge.result import Result
from cac_edge.runtime.backend import Backend, Channel
from cac_edge.runtime.tiling import run_tiled
from cac_edge.scaling import fit_sides, stretch
from cac_edge.stages import stage
from cac_edge.zoom import Moment

THUMBNAIL_SIDE = 16
# Frames whose thumbnails differ by more grey levels than this, on average, show another scene.
NEW_SCENE_LEVELS = 12


class WholeFrameCounter:
    """Keeps what the model takes for examples, until it is `refresh` seconds old or out of date."""

    def __init__(
        self, backend: Backend, embedder: Embedder, refresh: float, settings: Settings
    ) -> None:
        self._backend, self._embedder, self._refresh = backend, embedder, refresh
        self._embedded_at, self._heatmap = -np.inf, settings.heatmap
        self._ignored = settings.ignored
        self._thumbnail = np.zeros((THUMBNAIL_SIDE, THUMBNAIL_SIDE, 3), np.uint8)
        self._slots = np.zeros(0)

    def foresee(self, frame: Pixels, pool: Executor) -> None:
        """Its examples depend on the frames before."""

    def __call__(self, frame: Pixels, moment: Moment, early: object = None) -> Result:
        spec, time = self._backend.spec, moment.time
        assert spec.frame_sides
        with stage("scale"):
            scaled = fit_sides(frame, spec.frame_sides, spec.side_multiple)
        thumbnail = stretch(scaled, THUMBNAIL_SIDE, THUMBNAIL_SIDE)
        changed = cv2.absdiff(thumbnail, self._thumbnail).mean() > NEW_SCENE_LEVELS
        if changed or time - self._embedded_at >= self._refresh:
            self._slots = self._embedder.whole(scaled)
            self._embedded_at, self._thumbnail = time, thumbnail
        maps = run_tiled(self._backend, scaled, self._slots)
        self._ignored = self._ignored.placed(frame)
        density, heat = map(self._ignored.cleared, maps[[Channel.DENSITY, Channel.HEAT]])
        return Result.empty(
            {DEFAULT_NAME: round(density.sum(dtype=np.float64))},
            cv2.resize(heat, frame.shape[1::-1]) if self._heatmap else None,
            has_points=False,
        )
