"""Installs this checkout on an emulated Jetson Orin's CPU, and compares its counts with this PC's.

The board is Python 3.10 under qemu, with the wheels that JetPack 6 would get. It is run with all
its cores on, and with some switched off as in a lower power mode. No GPU is emulated. This needs
qemu-aarch64-static, micromamba and the network, and changes nothing outside its folder.
"""

import argparse
import json
import os
import resource
import shutil
import subprocess
import sys
from pathlib import Path

import cv2

from cac_edge.demo import Belt

CHECKOUT = Path(__file__).resolve().parents[1]
KERNEL = "5.15.148-tegra"
EXTRAS = "[cuda,web,mqtt]"
BACKENDS = {"FP32": "onnxruntime", "INT8": "onnxruntime-int8"}
CORES, CLUSTER_SIZE = 12, 4
POWER_MODES = {"MAXN": 12, "30W": 8}  # The cores that an AGX Orin has on.
SYSROOT = "arm/aarch64-conda-linux-gnu/sysroot"
# Pip chooses wheels by --platform, but still asks `platform` which requirements apply.
PIP_AS_ON_THE_BOARD = f"""
import platform, runpy
platform.machine, platform.release = lambda: "aarch64", lambda: "{KERNEL}"
runpy.run_module("pip", run_name="__main__")
"""


def run(*command: object, **environment: str) -> str:
    """A command's output. No PYTHONPATH reaches it, which could hide what was installed."""
    inherited = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run(
        [*map(str, command)], env=inherited | environment, stdout=subprocess.PIPE, text=True
    )
    if done.returncode:
        sys.exit(f"{done.stdout}failed with {done.returncode}: {' '.join(map(str, command))}")
    return done.stdout


def emulator(qemu: str, folder: Path, mode: str) -> list[str]:
    """The command for the board's Python. Qemu looks for each file in the mode's folder first."""
    root, online = folder / mode, POWER_MODES[mode]
    shutil.rmtree(root, ignore_errors=True)
    for name, text in board_files(online).items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(f"{text}\n")
    for name in ("lib", "lib64"):
        (root / name).symlink_to(folder / SYSROOT / name)
    board = ["-cpu", "cortex-a76", "-r", KERNEL, "-L", str(root)]  # Armv8.2, as the Orin is.
    libraries = ["-E", f"LD_LIBRARY_PATH={folder}/arm/lib"]
    return [qemu, *board, *libraries, f"{folder}/arm/bin/python3.10", "-I"]


def board_files(online: int) -> dict[str, object]:
    """What Linux says of an Orin. A core that is off keeps its speeds but has no topology."""
    model = "CPU implementer\t: 0x41\nCPU architecture: 8\nCPU variant\t: 0x0\nCPU part\t: 0xd42\n"
    files: dict[str, object] = {
        "kernel_max": 255,
        "possible": f"0-{CORES - 1}",
        "present": f"0-{CORES - 1}",
        "online": f"0-{online - 1}",
        "offline": f"{online}-{CORES - 1}" if online < CORES else "",
    }
    for core in range(CORES):
        files[f"cpu{core}/cpufreq/cpuinfo_min_freq"] = 115_200
        files[f"cpu{core}/cpufreq/cpuinfo_max_freq"] = 2_201_600
    for core in range(online):
        first = core - core % CLUSTER_SIZE
        files[f"cpu{core}/topology/physical_package_id"] = core // CLUSTER_SIZE
        files[f"cpu{core}/topology/core_siblings_list"] = f"{first}-{first + CLUSTER_SIZE - 1}"
    cores = (f"processor\t: {core}\n{model}CPU revision\t: 1\n" for core in range(online))
    files = {f"sys/devices/system/cpu/{name}": text for name, text in files.items()}
    return files | {"proc/cpuinfo": "\n".join(cores), "etc/nv_tegra_release": "# R36 (release)"}


def install(qemu: str, folder: Path) -> None:
    """Unpack the dependencies at native speed, once; the board's own pip installs the package."""
    shutil.rmtree(folder / "dist", ignore_errors=True)
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", folder / "dist", CHECKOUT)
    package = f"{next((folder / 'dist').glob('*.whl'))}{EXTRAS}"
    site = folder / "arm/lib/python3.10/site-packages"
    project, unpacked = (CHECKOUT / "pyproject.toml").read_text(), folder / "unpacked-for.toml"
    if not unpacked.exists() or unpacked.read_text() != project:
        create_pythons(folder)
        glibcs = ["manylinux2014", *(f"manylinux_2_{minor}" for minor in range(17, 35))]
        run(
            *(folder / "native/bin/python", "-c", PIP_AS_ON_THE_BOARD, "install", "--upgrade"),
            *("--only-binary=:all:", "--target", site),
            *(f"--platform={glibc}_aarch64" for glibc in glibcs),
            *(package, "numpy<2", "opencv-python-headless==4.8.*"),  # As JetPack's own cv2.
        )
        unpacked.write_text(project)
    for old in site.glob("cac_edge*"):
        shutil.rmtree(old)
    run(
        *emulator(qemu, folder, "MAXN"),
        "-m",
        "pip",
        "install",
        "--no-index",
        "--no-compile",
        package,
    )


def create_pythons(folder: Path) -> None:
    """Python 3.10 for the board, and for this PC, whose bytecode the board can use."""
    arm = ["--platform=linux-aarch64", "--no-pyc", "sysroot_linux-aarch64=2.34", "libstdcxx"]
    for name, more in {"arm": arm, "native": []}.items():
        shutil.rmtree(folder / name, ignore_errors=True)
        create = ["micromamba", "create", "--yes", "--quiet", "--channel=conda-forge"]
        run(
            *create,
            "--prefix",
            folder / name,
            *more,
            "python=3.10",
            "pip",
            CONDA_OVERRIDE_GLIBC="2.34",
        )


def generated_photo(folder: Path) -> list[str]:
    belt = Belt(frames=1)
    cv2.imwrite(str(folder / "belt.png"), belt[0].image)
    boxes = (f"--box={','.join(map(str, box))}" for box in belt.examples())
    return [str(folder / "belt.png"), *boxes]


def count(python: list[str], *arguments: str, **environment: str) -> float:
    command = [*python, "-m", "cac_edge", "count", *arguments, "--jsonl=-"]
    return float(json.loads(run(*command, **environment).splitlines()[-1])["count"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photo", nargs="?", help="default: a generated one, with its boxes")
    parser.add_argument("--box", action="append", default=[], metavar="X1,Y1,X2,Y2")
    parser.add_argument("--model", default="edge")
    parser.add_argument("--folder", type=Path, default=CHECKOUT / "emulated-arm", help="is reused")
    parser.add_argument("--qemu", default="qemu-aarch64-static")
    options = parser.parse_args()
    if missing := [name for name in (options.qemu, "micromamba") if not shutil.which(name)]:
        parser.error(f"install {' and '.join(missing)} first")
    folder = options.folder.resolve()
    folder.mkdir(parents=True, exist_ok=True)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # Qemu would leave a dump of each abort.

    install(options.qemu, folder)
    boards = {mode: emulator(options.qemu, folder, mode) for mode in POWER_MODES}
    print(run(*boards["30W"], "-m", "cac_edge", "doctor", f"--model={options.model}"))
    alone = subprocess.run([*boards["30W"], "-c", "import onnxruntime"], capture_output=True)
    print(f"At 30W, ONNX Runtime by itself {'crashes' if alone.returncode < 0 else 'starts'}.")

    photo = [options.photo, *(f"--box={box}" for box in options.box)]
    job = [*(photo if options.photo else generated_photo(folder)), f"--model={options.model}"]
    agree = True
    for precision, backend in BACKENDS.items():
        here = count([sys.executable], *job, f"--backend={backend}", PYTHONPATH=str(CHECKOUT))
        for mode, python in boards.items():
            there = count(python, *job, f"--backend={backend}")
            print(f"{precision}, {mode}: {there:g} on emulated Arm, {here:g} here", flush=True)
            agree &= abs(there - here) <= 1 and here > 0
    sys.exit(0 if agree else "the counts are zero, or differ by more than one object")


if __name__ == "__main__":
    main()
