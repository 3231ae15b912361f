"""Errors that a user can cause. Each message names the cause and the remedy."""

import importlib
from types import ModuleType

from cac_edge import jetson

# Extras that would put packages made for other GPUs on a Jetson.
JETSON_REMEDIES = {
    "torch": "a Jetson counts through TensorRT and needs no PyTorch; to use it anyway, install "
    "NVIDIA's build for your JetPack",
    "torch-tensorrt": "on a Jetson use the tensorrt backend, since this one needs another TensorRT",
}


class Error(Exception):
    """Base of every error that cac-edge raises on purpose."""


class InputError(Error, ValueError):
    """An image, video, box, label file or setting cannot be used."""


class ModelError(Error):
    """A model is unknown, damaged or too new."""


class BackendError(Error):
    """A backend is unknown or cannot run on this machine."""


class OutputError(Error):
    """A result cannot be written."""


def import_extra(module: str, extra: str) -> ModuleType:
    """Import a module that needs an optional dependency, or say which extra brings it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        remedy = f"run `pip install '.[{extra}]'` in the cac-edge checkout"
        if jetson.is_jetson():
            remedy = JETSON_REMEDIES.get(extra, remedy)
        raise BackendError(f"{error}; {remedy}") from error
