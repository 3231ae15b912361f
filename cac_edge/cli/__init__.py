"""The `cac-edge` command."""

import logging
import signal
import sys
import warnings
from typing import Annotated

import typer

import cac_edge
from cac_edge.cli import bench, counting, evaluation, machine, models, serving, terminal

app = typer.Typer(
    help="Count any kind of object in photos and video from a few example boxes.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for command in (
    counting.demo,
    counting.count,
    counting.embed,
    serving.serve,
    machine.build,
    bench.bench,
    machine.doctor,
    models.train,
    models.adapt,
    models.export,
    models.quantise,
):
    app.command()(command)
app.command("eval")(evaluation.evaluate)


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"cac-edge {cac_edge.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    pass


def main() -> None:
    log = logging.getLogger("cac_edge")
    log.handlers = [terminal.LogHandler()]
    log.setLevel(logging.INFO)
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    # Pillow warns of sizes under our own limit, and of metadata that we never read.
    warnings.filterwarnings("ignore", module="PIL")
    # Unwinding, as for Ctrl-C, leaves the outputs readable. Under nohup, hang-ups stay ignored.
    for stop in signal.Signals:
        if stop.name in ("SIGTERM", "SIGHUP") and signal.getsignal(stop) != signal.SIG_IGN:
            signal.signal(stop, lambda number, _: sys.exit(128 + number))
    try:
        app(prog_name="cac-edge")
    except (cac_edge.Error, OSError) as error:
        log.error("%s", error)
        sys.exit(1)
