import json
import signal
import subprocess
import sys
from contextlib import closing

import httpx
import pytest

from cac_edge import Line, Zone
from cac_edge.setup_file import CameraSetup, Setup
from cac_edge.web.ledger import Ledger
from tests.live import wait_until


@pytest.fixture
def config(tmp_path, clip, washers, blocks):
    gate, left = (
        Line("gate", (150, 200), (150, 0)),
        Zone("left", [(0, 0), (160, 0), (160, 200), (0, 200)]),
    )
    cameras = (
        CameraSetup("north", clip.name, ("washers",), None, (320, 200), (gate,), (left,)),
        CameraSetup("south", "rtsp://***@127.0.0.1:1/a", ("blocks",)),
    )
    Setup(tmp_path / "site.yaml", "edge", cameras, {"washers": washers, "blocks": blocks}).save()
    return tmp_path / "site.yaml"


def test_count_takes_a_camera_by_name_or_source_at_any_size(run, config, clip, photo, belt):
    by_name = run("count", "--config", config, "--camera", "north", "--jsonl", "-")[1]
    assert by_name == run("count", clip, "--config", config, "--jsonl", "-")[1]
    last = json.loads(by_name.splitlines()[-1])
    assert last["zones"]["left"] == pytest.approx((belt[5].washers[:, 0] < 320).sum(), abs=1)
    assert list(last["counts"]) == ["washers"]
    assert run("count", photo, "--config", config, "--camera", "north")[1].endswith("in left\n")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "it has north, south"),
        (["--camera", "east"], "it has north, south"),
        (["--camera", "south"], "was not saved"),
        (["--camera", "north", "--csv", "site.yaml"], "also an input"),
    ],
)
def test_count_explains_what_it_cannot_take(run, config, arguments, cause):
    status, _, errors = run("count", "--config", config, *arguments)
    assert (status, cause in errors) == (1, True)


def test_serve_saves_its_totals_on_sigterm(config, clip):
    command = [sys.executable, "-m", "cac_edge", "serve", clip, "--config", config, "--port=0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            url = f"{process.stdout.readline().split()[1]}api/cameras/north"
            wait_until(lambda: httpx.get(url, trust_env=False).json()["health"] == "ended")
            total = httpx.get(url, trust_env=False).json()["total"]
        finally:
            process.terminate()
    assert process.returncode == 128 + signal.SIGTERM
    with closing(Ledger(config.with_name("site.yaml.totals"))) as ledger:
        assert ledger.standings["north"].targets["washers"].total == total > 5
