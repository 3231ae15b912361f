"""ONNX Runtime on an Arm board with cores switched off. engines/check_arm.py emulates one."""

import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from cac_edge import BackendError
from cac_edge.runtime import offline_cores, processor

CODE = b"before\0" + offline_cores.PRESENT + b"after\0"


@pytest.fixture
def switch(tmp_path, monkeypatch):
    """Makes this machine an Arm board with twelve cores, of which some are on."""

    def switch(online, offline):
        for name, cores in {"present": "0-11", "online": online, "offline": offline}.items():
            (tmp_path / name).write_text(f"{cores}\n")

    monkeypatch.setattr(processor, "CORE_LISTS", tmp_path)
    monkeypatch.setattr(processor, "is_arm", lambda: True)
    monkeypatch.setattr(sys, "meta_path", sys.meta_path.copy())
    return switch


@pytest.fixture
def find_library(tmp_path, monkeypatch):
    def find_library(version, code=CODE):
        monkeypatch.setitem(sys.modules, "onnxruntime", SimpleNamespace(__version__=version))
        (capi := tmp_path / "capi").mkdir()
        (capi / "onnxruntime_pybind11_state.so").write_bytes(code)
        (capi / "provider.so").write_bytes(b"provider")
        offline_cores.protect_onnxruntime()
        return sys.meta_path[0].find_spec(offline_cores.LIBRARY, [str(capi)])

    return find_library


@pytest.mark.parametrize(
    ("online", "offline", "shown"), [("0-7", "8-11", "0-7"), ("0,4-11", "1-3", "0")]
)
def test_the_library_is_shown_only_online_cores(switch, find_library, online, offline, shown):
    switch(online, offline)
    library = Path(find_library("1.23.2").origin)
    code = library.read_bytes()
    assert len(code) == len(CODE)
    assert code.endswith(b"cpu/present\0after\0")  # Other strings share the path's end.
    assert Path(code.split(b"\0")[1].decode()).read_text() == f"{shown}\n"
    assert library.with_name("provider.so").read_bytes() == b"provider"


def test_a_sound_version_loads_as_it_is(switch, find_library):
    switch("0-7", "8-11")
    assert find_library("1.27.0") is None


def test_a_board_with_every_core_on_is_left_alone(switch):
    switch("0-11", "12-255")  # Slots that could take a core are listed as offline too.
    finders = sys.meta_path.copy()
    offline_cores.protect_onnxruntime()
    assert sys.meta_path == finders


def test_a_build_that_cannot_be_mended_is_refused(switch, find_library):
    switch("0-7", "8-11")
    with pytest.raises(BackendError, match=r"cores 8-11 are switched off.*nvpmodel"):
        find_library("1.23.2", b"other code")


@pytest.mark.parametrize("command", [["doctor"], ["count", "photo.png"]])
def test_commands_name_the_cause_and_the_remedy(tmp_path, switch, photo, command):
    switch("1-11", "0")
    script = f"""
import pathlib, platform
platform.machine = lambda: "aarch64"
from cac_edge.cli import main
from cac_edge.runtime import offline_cores, processor
processor.CORE_LISTS, offline_cores.FIRST_SOUND_VERSION = pathlib.Path({str(tmp_path)!r}), (99, 0)
offline_cores.protect_onnxruntime()
main()
"""
    arguments = [sys.executable, "-c", script, *command]
    done = subprocess.run(arguments, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 1
    assert "Traceback" not in done.stderr
    assert "switched off" in done.stderr
    assert "nvpmodel" in done.stderr
