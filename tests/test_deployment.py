"""The files in engines/ that start the server."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import typer

from cac_edge import cli

ENGINES = Path(__file__).parents[1] / "engines"
UNIT = (ENGINES / "cac-edge.service").read_text()


def test_the_unit_and_the_image_give_serve_options_that_it_has():
    service = re.search(r"^ExecStart=(.*) \$OPTIONS", UNIT, re.M)[1].split()
    image = json.loads(re.search(r"ENTRYPOINT (.*)", (ENGINES / "Dockerfile").read_text())[1])
    for _, name, *arguments in (service, image):
        context = typer.main.get_command(cli.app).commands[name].make_context(name, arguments)
        assert str(context.params["config"]) == "/var/lib/cac-edge/setup.yaml"


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="systemd is not installed")
def test_systemd_accepts_the_unit(tmp_path):
    unit = tmp_path / "cac-edge.service"
    unit.write_text(UNIT.replace("/opt/cac-edge/bin/cac-edge", sys.executable))
    checked = subprocess.run(["systemd-analyze", "verify", unit], capture_output=True, text=True)
    assert (checked.returncode, unit.name in checked.stderr) == (0, False), checked.stderr


@pytest.mark.parametrize(("target", "message"), [("jetpack5", "usage"), ("jetpack6", "TensorRT")])
def test_the_script_installs_nothing_where_it_cannot_work(tmp_path, monkeypatch, target, message):
    monkeypatch.setenv("PYTHON", "false")  # A Python that finds no package.
    command = [ENGINES / "install.sh", target, tmp_path / "venv"]
    refusal = subprocess.run(command, capture_output=True, text=True)
    assert (refusal.returncode, message in refusal.stderr) == (1, True)
    assert not (tmp_path / "venv").exists()


def test_the_script_refuses_a_cuda_too_new_for_the_driver(tmp_path, monkeypatch):
    (tmp_path / "nvidia-smi").write_text("#!/bin/sh\necho '| NVIDIA-SMI 560 CUDA Version: 12.6 |'")
    (tmp_path / "nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    command = [ENGINES / "install.sh", "cuda13", tmp_path / "venv"]
    refusal = subprocess.run(command, capture_output=True, text=True)
    assert refusal.returncode == 1
    assert "supports CUDA 12" in refusal.stderr
    assert not (tmp_path / "venv").exists()
