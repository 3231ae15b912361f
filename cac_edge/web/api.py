"""The routes. No request names a path or a URL: sources come from whoever starts the server."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from fastapi import Depends, FastAPI, HTTPException, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, JSONResponse, StreamingResponse
from fastapi.security import HTTPBearer
from fastapi.staticfiles import StaticFiles
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.requests import ClientDisconnect

import cac_edge
from cac_edge import Error, Exemplars, InputError, Line, Zone
from cac_edge.boxes import parse_box
from cac_edge.web import reports, schema, uploads
from cac_edge.web.guard import Guard
from cac_edge.web.pictures import Stills, preview
from cac_edge.web.station import Station

STATIC = Path(__file__).with_name("static")
STILL_SIDE = 2560


def make_app(station: Station, token: str | None = None, hosts: Sequence[str] = ()) -> FastAPI:
    app = FastAPI(
        title="cac-edge",
        version=cac_edge.__version__,
        docs_url=None,  # These two pages load scripts from the internet.
        redoc_url=None,
        dependencies=[Depends(HTTPBearer(auto_error=False))] if token else [],
    )
    app.add_middleware(Guard, token=token, hosts=hosts)
    for kind in (Error, RequestValidationError, ClientDisconnect):
        app.add_exception_handler(kind, _explain)
    app.mount("/static", StaticFiles(directory=STATIC))
    app.get("/", include_in_schema=False)(lambda: FileResponse(STATIC / "index.html"))
    stills = Stills()
    _add_monitoring(app, station)
    _add_photos(app, station, stills)
    _add_cameras(app, station, stills)
    return app


def _add_monitoring(app: FastAPI, station: Station) -> None:
    @app.get("/healthz")
    async def health() -> dict[str, str | int]:
        """`ok`, or `degraded` while a source is down. It needs no token."""
        down = sum(watch.health in reports.DOWN for watch in station.watches.values())
        return {
            "status": "degraded" if down else "ok",
            "cameras": len(station.watches),
            "down": down,
        }

    @app.get("/metrics", response_class=Response)
    def metrics() -> Response:
        """For Prometheus."""
        return Response(generate_latest(reports.Metrics(station)), media_type=CONTENT_TYPE_LATEST)


def _add_photos(app: FastAPI, station: Station, stills: Stills) -> None:
    images = uploads.Uploads()

    def examples_of(target: str) -> Exemplars:
        if not (examples := station.setup.targets.get(target)):
            raise HTTPException(404, f"there is no target called {target!r}")
        return examples

    @app.post("/api/count", openapi_extra=uploads.OPENAPI)
    async def count(
        request: Request,
        target: Annotated[list[str] | None, Query(description="One of the set-up's.")] = None,
        box: Annotated[list[str] | None, Query(description="An example: x1,y1,x2,y2.")] = None,
        threshold: float | None = None,
    ) -> schema.Objects:
        """Count in an image. By default: the set-up's targets, or with none whatever repeats."""
        boxes = [parse_box(text) for text in box] if box else None
        names = target or ([] if box else station.setup.targets)
        wanted = [examples_of(name) for name in names] or None

        def job(frame: np.ndarray) -> schema.Objects:
            found = station.photo_counter().count(frame, wanted, boxes=boxes, threshold=threshold)
            return schema.objects(found)

        return await images.use(request, job)

    @app.post("/api/stills", openapi_extra=uploads.OPENAPI)
    async def upload(request: Request) -> schema.Still:
        """Hold a photo to draw examples on."""
        return await images.use(request, lambda frame: _held(stills, frame))

    @app.get("/api/exemplars", response_class=Response)
    def exemplars(target: str) -> Response:
        """A target's `.cac` file."""
        return Response(bytes(examples_of(target)), media_type="application/octet-stream")


def _add_cameras(app: FastAPI, station: Station, stills: Stills) -> None:
    async def known(camera: str) -> str:
        if camera not in station.watches:
            raise HTTPException(404, f"there is no camera called {camera!r}")
        return camera

    Name = Annotated[str, Depends(known)]

    @app.get("/api/cameras")
    def cameras() -> list[schema.Camera]:
        """The current counts and health of every camera."""
        return [reports.camera(station, name) for name in station.watches]

    @app.get("/api/cameras/{camera}")
    def one_camera(name: Name) -> schema.Camera:
        return reports.camera(station, name)

    @app.get("/api/cameras/{camera}/view")
    def view(name: Name, after: int = 0) -> schema.View | None:
        """The newest frame, or null if its serial is `after` or there is none."""
        shot = station.watches[name].shot
        return reports.view(shot) if shot and shot.serial != after else None

    @app.get("/api/cameras/{camera}/history")
    def history(
        name: Name, seconds: Annotated[float, Query(gt=0, le=3600)] = 300
    ) -> list[schema.Moment]:
        return reports.recent(station, name, seconds)

    @app.get("/api/cameras/{camera}/counts.csv", response_class=Response)
    def table(name: Name) -> Response:
        return StreamingResponse(reports.table(station, name), media_type="text/csv")

    @app.patch("/api/cameras/{camera}", status_code=204)
    def adjust(name: Name, settings: schema.Settings) -> None:
        station.adjust(name, **_changes(settings))

    @app.post("/api/cameras/{camera}/reset", status_code=204)
    def reset(name: Name) -> None:
        """Start the totals from zero. A file plays again."""
        station.reset(name)

    @app.post("/api/cameras/{camera}/freeze")
    def freeze(name: Name) -> schema.Still:
        """Hold the newest frame to draw examples on."""
        if not (shot := station.watches[name].shot):
            raise InputError("the camera has given no frame yet; use a photo")
        return _held(stills, np.asarray(shot.frame))

    @app.post("/api/cameras/{camera}/examples", status_code=204)
    def add_examples(name: Name, given: schema.Examples) -> None:
        frame, counter = stills[given.still], station.counter
        if not (
            found := counter.embed(frame, given.boxes) if given.boxes else counter.discover(frame)
        ):
            raise InputError("nothing seems to repeat in this picture; draw boxes round examples")
        station.add_examples(name, Exemplars(found.examples, given.target))


def _changes(settings: schema.Settings) -> dict[str, Any]:
    given = {"targets": tuple(settings.targets), "threshold": settings.threshold}
    changes: dict[str, Any] = {k: v for k, v in given.items() if k in settings.model_fields_set}
    if drawing := settings.drawing:
        if any(len(line.points) != 2 for line in drawing.lines):
            raise InputError("a line has two points")
        changes["size"] = drawing.size
        changes["lines"] = tuple(Line(e.name, e.points[0], e.points[1]) for e in drawing.lines)
        changes["zones"] = tuple(Zone(each.name, each.points) for each in drawing.zones)
    return changes


def _held(stills: Stills, frame: np.ndarray) -> schema.Still:
    size = frame.shape[1], frame.shape[0]
    return schema.Still(still=stills.keep(frame), size=size, picture=preview(frame, STILL_SIDE))


async def _explain(_: Request, error: Exception) -> Response:
    status, reason = 400 if isinstance(error, InputError | ClientDisconnect) else 500, str(error)
    if isinstance(error, RequestValidationError):
        first = error.errors()[0]
        status, reason = 422, f"{'.'.join(map(str, first['loc']))}: {first['msg']}"
    return JSONResponse({"detail": reason.encode(errors="replace").decode()}, status)
