"""Advice and requirements that fit a Jetson."""

import re
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from cac_edge import BackendError, jetson, machine
from cac_edge.errors import import_extra


@pytest.fixture
def flash(tmp_path, monkeypatch):
    monkeypatch.setattr(jetson, "RELEASE", tmp_path / "nv_tegra_release")
    monkeypatch.setattr(jetson, "MEMORY_DEVICE", tmp_path / "nvmap")
    return lambda number: jetson.RELEASE.write_text(f"# R{number} (release), REVISION: 4.3\n# more")


@pytest.mark.parametrize(("release", "jetpack"), [(32, 4), (35, 5), (36, 6), (38, 7), (39, 7)])
def test_jetpack_is_known_by_its_linux(flash, release, jetpack):
    flash(release)
    assert jetson.jetpack() == jetpack


@pytest.mark.parametrize("sign", ["nv_tegra_release", "nvmap"])
def test_a_jetson_is_known_by_its_release_file_or_its_memory_device(flash, tmp_path, sign):
    assert not jetson.is_jetson()
    (tmp_path / sign).touch()
    assert jetson.is_jetson()


@pytest.mark.parametrize("extra", ["torch", "torch-tensorrt"])
def test_a_jetson_is_not_told_to_install_packages_for_other_gpus(flash, extra):
    with pytest.raises(BackendError, match="pip install"):
        import_extra("absent", extra)
    flash(36)
    with pytest.raises(BackendError, match="Jetson") as refusal:
        import_extra("absent", extra)
    assert "pip install" not in str(refusal.value)


def test_a_bare_jetson_is_told_what_to_install(flash, monkeypatch):
    monkeypatch.setattr(machine, "find_spec", lambda name: None)
    monkeypatch.setenv("PATH", "")
    assert "apt" not in " ".join(machine.advice())
    flash(36)
    advice = " ".join(machine.advice())
    assert "install.sh jetpack6" in advice
    assert "gstreamer1.0-plugins-bad" in advice


@pytest.mark.parametrize(
    ("kernel", "python", "allowed"),
    [("5.15.148-tegra", "3.10", False), ("6.8.12-tegra", "3.12", True), ("6.8.0", "3.10", True)],
)
def test_only_jetpack_6_is_kept_from_cuda_13(kernel, python, allowed):
    project = (Path(__file__).parents[1] / "pyproject.toml").read_text()
    board = {"platform_release": kernel, "python_version": python}
    bindings = map(Requirement, re.findall(r'"(cuda-bindings.*?)"', project))
    applying = [each for each in bindings if not each.marker or each.marker.evaluate(board)]
    assert all("13.0" in each.specifier for each in applying) == allowed
