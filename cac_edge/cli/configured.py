"""What `count --config` takes from a set-up."""

from dataclasses import dataclass, field
from pathlib import Path

from cac_edge import Exemplars, InputError, Line, Zone
from cac_edge.media.address import Address, locate
from cac_edge.setup_file import CameraSetup, Setup, check_openable
from cac_edge.tracking.tally import Region


@dataclass(frozen=True)
class Defaults:
    """The command's own options win over these, and its examples, lines and zones join them."""

    sources: list[str] = field(repr=False)
    model: str | None = None
    exemplars: list[Exemplars] = field(default_factory=list)
    threshold: float | None = None
    lines: list[Line] = field(default_factory=list)
    zones: list[Zone] = field(default_factory=list)
    size: tuple[int, int] | None = None
    files: list[Path] = field(default_factory=list)  # The set-up, and the files that it reads.


def defaults_for(config: Path | None, name: str | None, sources: list[str]) -> Defaults:
    if config is None:
        if name or not sources:
            raise InputError("--camera goes with --config" if name else "give a source to count")
        return Defaults(sources)
    setup = Setup.load(config)
    camera = _chosen(setup, name, sources)
    if not sources:
        check_openable(place := setup.place(camera))
        sources = [place.text if isinstance(place, Address) else str(place)]
    regions = list(camera.lines), list(camera.zones), camera.size
    counted = setup.model_place, setup.exemplars(camera), camera.threshold
    return Defaults(sources, *counted, *regions, [config, *setup.exemplar_files])


def joined(stored: list[Region], typed: list[Region]) -> list[Region]:
    return [each for each in stored if each.name not in {t.name for t in typed}] + typed


def _chosen(setup: Setup, name: str | None, sources: list[str]) -> CameraSetup:
    fitting = [camera for camera in setup.cameras if name in (None, camera.name)]
    if len(fitting) > 1 and len(sources) == 1 and (own := setup.camera_at(locate(sources[0]))):
        return own
    if len(fitting) != 1:
        names = ", ".join(camera.name for camera in setup.cameras) or "none"
        raise InputError(f"choose one of the set-up's cameras with --camera; it has {names}")
    return fitting[0]
