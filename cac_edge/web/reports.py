"""A station's state, as the API, the CSV download and Prometheus each want it."""

import csv
import io
import time
from collections.abc import Iterator
from datetime import datetime
from itertools import chain

import numpy as np
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from cac_edge.outputs.records import figure_cells, looks_like_formula
from cac_edge.result import Result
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
        threshold=station.camera(name).threshold or station.default_threshold,
        targets={target: schema.counts(figures) for target, figures in targets.items()},
    )


def view(station: Station, name: str, shot: Shot) -> schema.View:
    setup, (height, width, _) = station.camera(name), shot.frame.shape
    factors = np.divide((width, height), setup.size or (width, height))
    found = shot.tick.steady if shot.tick else Result.empty({}, None, has_points=True)
    return schema.View(
        serial=shot.serial,
        picture=shot.picture,
        drawing=schema.Drawing(
            size=(width, height),
            lines=[schema.region(line, factors) for line in setup.lines],
            zones=[schema.region(zone, factors) for zone in setup.zones],
        ),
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

    def rows() -> Iterator[dict[str, object]]:
        for then, targets in chain(station.ledger.history(name, 0, now), [newest]):
            overall = Figures.sum(targets.values())
            stamp = datetime.fromtimestamp(then).astimezone().isoformat(timespec="seconds")
            cells = [("count", overall.count), *figure_cells(overall, "")]
            for target, each in targets.items():
                cells += [(f"count:{target}", each.count), *figure_cells(each, f":{target}")]
            yield {"camera": label, "time": stamp, **dict(cells)}

    text = io.StringIO()
    writer = csv.DictWriter(text, list(dict.fromkeys(chain.from_iterable(rows()))))
    writer.writeheader()
    for row in rows():
        writer.writerow(row)
        if text.tell() > CHUNK_BYTES:
            yield text.getvalue()
            text.seek(0)
            text.truncate()
    yield text.getvalue()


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
                in_view.add_metric([name, target], figures.count)
                seen.add_metric([name, target], figures.total)
                for zone, count in figures.zones.items():
                    inside.add_metric([name, target, zone], count)
                for line, ways in figures.lines.items():
                    for direction, count in ways:
                        crossings.add_metric([name, target, line, direction], count)
        return [up, fps, dropped, in_view, seen, inside, crossings]
