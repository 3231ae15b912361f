"""Count any kind of object in photos and video from a few example boxes."""

from cac_edge.counter import Counter
from cac_edge.errors import BackendError, Error, InputError, ModelError, OutputError
from cac_edge.exemplars import Exemplars
from cac_edge.result import Result
from cac_edge.stream import Stream
from cac_edge.tracking.regions import Line, Zone
from cac_edge.tracking.tally import Tally
from cac_edge.tracking.tick import Tick

__version__ = "0.4.0"

__all__ = [
    "BackendError",
    "Counter",
    "Error",
    "Exemplars",
    "InputError",
    "Line",
    "ModelError",
    "OutputError",
    "Result",
    "Stream",
    "Tally",
    "Tick",
    "Zone",
]
