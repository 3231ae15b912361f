"""Count any kind of object in photos and video from a few example boxes."""

from cac_edge.counter import Counter
from cac_edge.errors import BackendError, Error, InputError, ModelError, OutputError
from cac_edge.exemplars import Exemplars
from cac_edge.result import Result
from cac_edge.stream import Stream, Tick

__version__ = "0.2.0"

__all__ = [
    "BackendError",
    "Counter",
    "Error",
    "Exemplars",
    "InputError",
    "ModelError",
    "OutputError",
    "Result",
    "Stream",
    "Tick",
]
