"""A station's state, as the API, the CSV download and Prometheus each want it."""

import csv
import io
import math
import time
from collections.abc import Iterator
from datetime import datetime
from itertools import chain

import numpy as np
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from cac_edge.outputs.records import figure_cells, looks_like_formula
from cac_edge.result import Result
from cac_edge.setup_file import CameraSetup
from cac_edge.tracking.tick import Figures
from cac_edge.web import schema
from cac_edge.web.station import Station
from cac_edge.web.watch import Shot

DOWN = ("connecting", "reconnecting", "failed")
CHUNK_BYTES = 2**16


def camera(station: Station, name: str) -> schema.Camera:
    watch = station.watches[name]
    targets, tick = watch.standing.targets, watch.shot.tick if watch.shot else None
    return schema.Camera(
        **dict(schema.counts(Figures.sum(targets.values()))),
        name=name,
        source=str(watch.place),
        health=watch.health,
        problem=watch.problem,
        fps=round(watch.fps, 1),
        dropped=tick.dropped if tick else 0,
        registered=tick.registered if tick else True,
        warnings=list(watch.shot.warnings) if watch.shot else [],
        threshold=station.camera(name).threshold or station.default_threshold,
        targets={target: schema.counts(figures) for target, figures in targets.items()},
        drawing=_drawing(station.camera(name), watch.shot),
    )


def _drawing(setup: CameraSetup, shot: Shot | None) -> schema.Drawing:
    """In pixels of the newest frame, if there has been one."""
    size = shot.size if shot else setup.size
    factors = np.divide(size, setup.size) if size and setup.size else np.ones(2)
    return schema.Drawing(
        size=size,
        lines=[schema.region(line, factors) for line in setup.lines],
        zones=[schema.region(zone, factors) for zone in setup.zones],
    )


def view(shot: Shot) -> schema.View:
    found = shot.tick.steady if shot.tick else Result.empty({}, None, has_points=True)
    return schema.View(
        serial=shot.serial,
        picture=shot.picture,
        size=shot.size,
        points=schema.rounded(found.points),
        sides=schema.rounded((found.boxes[:, 2:] - found.boxes[:, :2]).min(axis=1)),
        labels=found.labels.tolist(),
        names=list(found.counts),
    )


def recent(station: Station, name: str, seconds: float) -> list[schema.Moment]:
    now = time.time()
    newest = (now, station.watches[name].standing.targets)
    return [
        schema.Moment(
            time=round(max(then - now, -seconds), 2),
            count={target: each.count for target, each in targets.items()},
            total={target: each.total for target, each in targets.items()},
        )
        for then, targets in [*station.ledger.history(name, now - seconds, now), newest]
    ]


def table(station: Station, name: str) -> Iterator[str]:
    """A row for each change. The first pass finds the columns of every set-up that there was."""
    now = time.time()
    newest = (now, station.watches[name].standing.targets)
    label = f"'{name}" if looks_like_formula(name) else name

    def changes() -> Iterator[tuple[float, dict[str, Figures]]]:
        return chain(station.ledger.history(name, 0, now), [newest])

    shapes = {tuple((n, *e.lines, "", *e.zones) for n, e in t.items()): t for _, t in changes()}
    columns = dict.fromkeys(chain.from_iterable(map(_cells, shapes.values())))
    text = io.StringIO()
    writer = csv.DictWriter(text, ["camera", "time", *columns])
    writer.writeheader()
    for then, targets in changes():
        stamp = datetime.fromtimestamp(then).astimezone().isoformat(timespec="seconds")
        writer.writerow({"camera": label, "time": stamp, **_cells(targets)})
        if text.tell() > CHUNK_BYTES:
            yield text.getvalue()
            text.seek(0)
            text.truncate()
    yield text.getvalue()


def _cells(targets: dict[str, Figures]) -> dict[str, object]:
    overall = Figures.sum(targets.values())
    cells = [("count", overall.count), *figure_cells(overall, "")]
    for target, each in targets.items():
        cells += [(f"count:{target}", each.count), *figure_cells(each, f":{target}")]
    return dict(cells)


class Metrics(Collector):
    def __init__(self, station: Station) -> None:
        self._station = station

    def collect(self) -> list[Metric]:
        def gauge(name: str, meaning: str, *labels: str) -> GaugeMetricFamily:
            return GaugeMetricFamily(f"cac_edge_{name}", meaning, labels=["camera", *labels])

        up, fps = gauge("source_up", "0 while a source is down."), gauge("fps", "Frames a second.")
        dropped = gauge("dropped_frames", "Frames skipped since the source was opened.")
        in_view = gauge("objects_in_view", "Objects in view.", "target")
        seen = gauge("objects_seen", "Distinct objects since the last reset.", "target")
        inside = gauge("objects_in_zone", "Objects in a zone.", "target", "zone")
        labels = ["camera", "target", "line", "direction"]
        crossings = CounterMetricFamily("cac_edge_crossings", "Line crossings.", labels=labels)
        for name in self._station.watches:
            state = camera(self._station, name)
            up.add_metric([name], state.health not in DOWN)
            fps.add_metric([name], state.fps)
            dropped.add_metric([name], state.dropped)
            for target, figures in state.targets.items():
                known = math.nan if state.health in DOWN else 1
                in_view.add_metric([name, target], known * figures.count)
                seen.add_metric([name, target], figures.total)
                for zone, count in figures.zones.items():
                    inside.add_metric([name, target, zone], known * count)
                for line, ways in figures.lines.items():
                    for direction, count in ways:
                        crossings.add_metric([name, target, line, direction], count)
        return [up, fps, dropped, in_view, seen, inside, crossings]
