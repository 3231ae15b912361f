"""The rows of a benchmark as a table and as a plot."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from cac_edge.bench.trial import PERCENTILES
from cac_edge.errors import import_extra
from cac_edge.files import replacing
from cac_edge.outputs.signatures import Signature
from cac_edge.stages import STAGES

Row = dict[str, Any]
PLOT_SUFFIXES = (".png", ".svg", ".pdf")
NAMES = ("model", "backend", "precision", "size")
COLOURS = ("#999999", "#56b4e9", "#cc79a7", "#0072b2", "#e69f00", "#009e73")


def tables(rows: Sequence[Row]) -> Iterator[str]:
    """Lines of two tables, which each fit a terminal."""
    whole = [
        {
            "objects": row["objects"],
            "px": row["object_px"],
            **{f"{name} ms": f"{value:.1f}" for name, value in row["latency_ms"].items()},
            "fps": f"{row['fps']:.1f}",
            "start s": f"{row['cold_start_s']:.2f}",
            "peak MB": row["peak_memory_mb"],
        }
        for row in rows
    ]
    yield from _table(rows, whole)
    yield "\nMilliseconds a frame in each stage:"
    yield from _table(rows, [{n: f"{row['stage_ms'][n]:.2f}" for n in STAGES} for row in rows])


def plot(rows: Sequence[Row], title: str, path: Path) -> None:
    figure = import_extra("matplotlib.figure", "plot").Figure(
        (10, 1.7 + 0.4 * len(rows)), layout="constrained"
    )
    axes, places, lefts = figure.subplots(), range(len(rows)), [0.0] * len(rows)
    for name, colour in zip(STAGES, COLOURS, strict=True):
        widths = [row["stage_ms"][name] for row in rows]
        axes.barh(places, widths, 0.6, lefts, color=colour, label=name)
        lefts = [left + width for left, width in zip(lefts, widths, strict=True)]
    for percentile, marker in zip(PERCENTILES, "o|x", strict=True):
        latencies = [row["latency_ms"][f"p{percentile}"] for row in rows]
        axes.plot(latencies, places, f"k{marker}", label=f"p{percentile}")
    labels = [", ".join([*(row[name] for name in NAMES), f"{row['fps']:.0f} fps"]) for row in rows]
    axes.set_yticks(places, labels, parse_math=False)
    axes.invert_yaxis()
    axes.set_xlabel("Milliseconds a frame")
    figure.suptitle(title, parse_math=False)
    figure.legend(loc="outside lower center", ncols=len(STAGES) + len(PERCENTILES), frameon=False)
    with replacing(path) as draft:
        figure.savefig(draft, format=path.suffix[1:].lower(), dpi=120)
        Signature.PLOT.sign(draft)


def _table(rows: Sequence[Row], figures: Sequence[Row]) -> Iterator[str]:
    lines = [[*NAMES, *figures[0]]]
    for row, each in zip(rows, figures, strict=True):
        lines.append(
            [*(row[n] for n in NAMES), *("-" if v is None else str(v) for v in each.values())]
        )
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        cells = enumerate(zip(line, widths, strict=True))
        yield "  ".join(c.ljust(w) if i < len(NAMES) else c.rjust(w) for i, (c, w) in cells)
