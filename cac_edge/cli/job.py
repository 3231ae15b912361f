"""Working through files: progress, summaries, and carrying on past a bad one."""

import collections
import logging
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Protocol

from rich.progress import Progress

from cac_edge import Counter, Exemplars, InputError, Stream, Tick
from cac_edge.cli.terminal import printable, progress_bars
from cac_edge.detection import Settings
from cac_edge.media.sources import is_image

log = logging.getLogger(__name__)


class Sink(Protocol):
    def start(self, source: Path, fps: float) -> None: ...

    def write(self, tick: Tick) -> None: ...

    def close(self) -> None: ...


def count_files(
    counter: Counter,
    files: Sequence[Path],
    targets: Sequence[Exemplars],
    settings: Settings,
    sinks: Sequence[Sink],
    summaries: bool,
) -> bool:
    """Returns whether every file could be counted."""
    counter.stream([], targets or None, **vars(settings)).close()  # One error, not one a file.
    counter.warmup()
    failures = 0
    with ExitStack() as stack:
        for sink in sinks:
            stack.callback(sink.close)
        bars = stack.enter_context(progress_bars())
        overall = bars.add_task(f"{len(files)} files", total=len(files), visible=len(files) > 1)
        for file in files:
            try:
                with counter.stream(file, targets or None, **vars(settings)) as stream:
                    summary = _count_file(file, stream, sinks, bars)
                if summaries:
                    print(f"{printable(file)}: {summary}")
            except InputError as error:
                log.error("%s", error if str(file) in str(error) else f"{file}: {error}")
                failures += 1
            bars.advance(overall)
    if failures and len(files) > 1:
        log.error("%d of %d files could not be counted", failures, len(files))
    return not failures


def _count_file(file: Path, stream: Stream, sinks: Sequence[Sink], bars: Progress) -> str:
    seen: dict[str, set[int]] = collections.defaultdict(set)
    bar = bars.add_task(printable(file.name), total=stream.length, visible=not is_image(file))
    try:
        for sink in sinks:
            sink.start(file, stream.fps)
        for tick in stream:
            for sink in sinks:
                sink.write(tick)
            for name, count in tick.result.counts.items():
                seen[name].add(count)
            bars.advance(bar)
    finally:
        bars.remove_task(bar)
    ranges = {name: " to ".join(map(str, sorted({min(s), max(s)}))) for name, s in seen.items()}
    counts = ", ".join(f"{n} {name}" if len(seen) > 1 else n for name, n in ranges.items())
    return counts if is_image(file) else f"{counts} in view over {tick.index + 1} frames"
