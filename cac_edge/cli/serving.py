"""The command that serves the browser page."""

from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer

from cac_edge.cli.options import BackendOption, MqttOption, NetworkFpsOption, TeachOption
from cac_edge.cli.terminal import printable
from cac_edge.errors import import_extra
from cac_edge.media.sources import list_sources


def serve(
    sources: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[SOURCE]...",
            help="Cameras' numbers, URLs, pipelines or files. Default: those of the set-up.",
        ),
    ] = None,
    config: Annotated[
        Path, typer.Option(metavar="FILE", help="The set-up. The totals are kept beside it.")
    ] = Path("cac-edge.yaml"),
    host: Annotated[str, typer.Option(help="Any but loopback needs a token.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes a free one.")] = 8080,
    token: Annotated[
        str | None, typer.Option(envvar="CAC_EDGE_TOKEN", help="What every request must carry.")
    ] = None,
    allow_host: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Another name of this machine, or a proxy's."),
    ] = None,
    mqtt: MqttOption = None,
    network_fps: NetworkFpsOption = None,
    teach: TeachOption = True,
    model: Annotated[
        str | None,
        typer.Option(help="Default: the set-up's, or edge, and edge-large for /api/count."),
    ] = None,
    backend: BackendOption = "auto",
) -> None:
    """Count on cameras, with a page to draw examples, lines and zones on, and a JSON API."""
    api, server = (import_extra(f"cac_edge.web.{name}", "web") for name in ("api", "server"))
    places = list_sources(sources or [], skip_mark="", as_frames=True)
    with (
        server.listen(host, port, token) as listener,
        closing(api.Station(config, places, model, backend, mqtt, network_fps, teach)) as station,
    ):
        app = api.make_app(station, token, [host, *(allow_host or [])])
        print(printable(f"Open {server.page_address(listener)} (set-up: {config})"), flush=True)
        server.make_server(app).run([listener])
