"""Working through files: progress, summaries, and carrying on past a bad one."""

import collections
import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, closing
from dataclasses import replace
from pathlib import Path
from typing import Protocol, TypeVar

from rich.progress import Progress

from cac_edge import Counter, InputError, Tally, Tick
from cac_edge.cli.terminal import printable, progress_bars
from cac_edge.cluster.job import Job
from cac_edge.media.address import Address
from cac_edge.media.photos import PhotoReader
from cac_edge.media.sources import first_frame, is_image
from cac_edge.outputs.survey import SurveyWriter

log = logging.getLogger(__name__)

File = TypeVar("File", bound=Path | Address)


class Ticks(Protocol):
    """A `Stream`, or the playback of one that ran on a cluster."""

    tally: Tally

    @property
    def length(self) -> int | None: ...

    @property
    def fps(self) -> float: ...

    def __iter__(self) -> Iterator[Tick]: ...


class Sink(Protocol):
    def start(self, source: Path | Address, fps: float) -> None: ...

    def write(self, tick: Tick) -> None: ...

    def close(self) -> None: ...


def count_here(
    job: Job,
    files: Sequence[Path | Address],
    sinks: Sequence[Sink],
    summaries: bool,
    survey: Path | None,
    overwrite: bool,
) -> bool:
    """`count_files` in this process. With a `survey` to write, all sources join in one total."""
    tally = job.tally(survey=True) if survey else None
    if survey and tally:
        sinks = [*sinks, SurveyWriter(survey, tally, overwrite)]
    with Counter(job.model, job.backend) as counter:
        if tally and not job.targets and counter.finds_points:  # Every clip counts the same thing.
            found = counter.discover(first_frame(files[0]))
            job = replace(job, targets=[found] if found else None)
        job.prepare(counter, tally)
        with closing(PhotoReader(files)) as photos:
            return count_files(
                lambda file: job.stream(counter, photos.source(file), tally),
                files,
                sinks,
                summaries,
            )


def count_files(
    open_stream: Callable[[File], AbstractContextManager[Ticks]],
    files: Sequence[File],
    sinks: Sequence[Sink],
    summaries: bool,
) -> bool:
    """Returns whether every file could be counted."""
    failures = 0
    with ExitStack() as stack:
        for sink in sinks:
            stack.callback(sink.close)
        bars = stack.enter_context(progress_bars())
        overall = bars.add_task(f"{len(files)} files", total=len(files), visible=len(files) > 1)
        for file in files:
            try:
                with open_stream(file) as stream:
                    _count_file(file, stream, sinks, bars, summaries)
            except InputError as error:
                log.error("%s", error if str(file) in str(error) else f"{file}: {error}")
                failures += 1
            bars.advance(overall)
    if failures and len(files) > 1:
        log.error("%d of %d files could not be counted", failures, len(files))
    return not failures


def _count_file(
    file: Path | Address, stream: Ticks, sinks: Sequence[Sink], bars: Progress, summary: bool
) -> None:
    seen: dict[str, set[int]] = collections.defaultdict(set)
    warned: set[str] = set()
    name = printable(file.name if isinstance(file, Path) else file)
    bar, tick = bars.add_task(name, total=stream.length, visible=not is_image(file)), None
    try:
        for sink in sinks:
            sink.start(file, stream.fps)
        for counted in stream:
            for sink in sinks:
                sink.write(counted)
            tick = counted
            for sentence in (each for each in tick.warnings if each not in warned):
                warned.add(sentence)
                log.warning("%s: %s", file, sentence)
            for target, count in tick.steady.counts.items():
                seen[target].add(count)
            bars.advance(bar)
    finally:  # Only an interruption ends a camera's stream, and its totals are wanted most.
        bars.remove_task(bar)
        if summary and tick:
            print(
                printable(f"{file}: {_summary(tick, seen, is_image(file), stream.tally.surveys)}")
            )


def _summary(tick: Tick, seen: dict[str, set[int]], photo: bool, surveying: bool) -> str:
    def listed(figures: Mapping[str, object]) -> str:
        return ", ".join(f"{n} {name}" if len(seen) > 1 else f"{n}" for name, n in figures.items())

    counts = listed({n: " to ".join(map(str, sorted({min(s), max(s)}))) for n, s in seen.items()})
    parts = [counts if photo else f"{counts} in view over {tick.index + 1} frames"]
    if tick.targets and (surveying or not photo):
        totals = listed({name: each.total for name, each in tick.targets.items()})
        parts.append(f"{totals} in the survey so far" if surveying else f"{totals} in total")
    parts += [f"{name} {f} forward, {b} backward" for name, (f, b) in tick.lines.items()]
    parts += [f"{count} in {name}" for name, count in tick.zones.items()]
    return "; ".join(parts + ([f"{tick.dropped} frames dropped"] if tick.dropped else []))
