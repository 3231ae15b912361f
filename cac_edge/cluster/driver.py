"""A cluster job from the outside: files go in, and each comes back as if it were counted here."""

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from cac_edge.cluster.connection import check_address, connected
from cac_edge.cluster.job import Job
from cac_edge.cluster.pool import Pool
from cac_edge.cluster.recording import Playback
from cac_edge.cluster.store import Store
from cac_edge.errors import InputError
from cac_edge.media.address import Address
from cac_edge.tracking.tally import Tally

log = logging.getLogger(__name__)


def only_files(sources: Sequence[Path | Address]) -> list[Path]:
    for source in sources:
        if isinstance(source, Address):
            raise InputError(f"--ray counts files, and {source} is not one; count it without --ray")
    return [source for source in sources if isinstance(source, Path)]


@contextmanager
def on_cluster(
    address: str,
    job: Job,
    files: Sequence[Path],
    copies: Mapping[Path | Address, Path],
    most_workers: int | None = None,
) -> Iterator[Callable[[Path], Playback]]:
    """Yields what waits for a file's result. `copies` says where annotated copies go."""
    check_address(address)
    store, tally = Store(job, copies), Tally(job.lines, job.zones)
    rest = [file for file in files if not store.finished(file)]
    finished = len(files) - len(rest)
    log.info("%d of %d files are already counted, in %s", finished, len(files), store.folder)
    with ExitStack() as stack:
        pool = None
        if rest:
            ray = stack.enter_context(connected(address))
            pool = stack.enter_context(closing(Pool(ray, job, store, rest, most_workers)))

        def play(file: Path) -> Playback:
            if pool:
                pool.wait_for(file)
            return Playback(file, store.path(file), store.outcome(file), tally)

        yield play
