"""Options that several commands share."""

import math
from typing import Annotated

import typer

from cac_edge.boxes import typed_numbers
from cac_edge.decoding import check_threshold
from cac_edge.errors import InputError
from cac_edge.model_file import Method
from cac_edge.stream import check_network_fps
from cac_edge.tracking.regions import Line, Point, Zone


def check_positive(option: typer.CallbackParam, value: float | None) -> float | None:
    if value is not None and not 0 < value < math.inf:
        raise InputError(f"{option.opts[0]} must be a number above 0, not {value}")
    return value


MODELS = "edge, edge-large, gmn, gcnet, or a model file."
BACKENDS = "auto, tensorrt, torch, torch-tensorrt, onnxruntime, onnxruntime-int8 or openvino."
ModelOption = Annotated[str, typer.Option(help=MODELS)]
BackendOption = Annotated[str, typer.Option(help=BACKENDS)]
ThresholdOption = Annotated[
    float | None,
    typer.Option(
        help="The score (0 to 1) that an object must pass. Raising it counts fewer.",
        callback=check_threshold,
    ),
]
BoxOption = Annotated[
    list[str] | None,
    typer.Option(metavar="X1,Y1,X2,Y2", help="A box round one example, in pixels. Repeat it."),
]
PointOption = Annotated[
    list[str] | None,
    typer.Option(metavar="X,Y", help="The middle of one example, in place of a box. Repeat it."),
]
NotBoxOption = Annotated[
    list[str] | None,
    typer.Option(metavar="X1,Y1,X2,Y2", help="A box round something not to count. Repeat it."),
]
MethodOption = Annotated[
    Method | None,
    typer.Option(help="Count the points (peaks) or sum a density map. Default: the model's."),
]
NetworkFpsOption = Annotated[
    float | None,
    typer.Option(
        help="Run the network on only so many frames a second, and carry objects in between.",
        callback=check_network_fps,
    ),
]
TeachOption = Annotated[
    bool,
    typer.Option(
        envvar="CAC_EDGE_TEACH", help="In video, let edge-large judge a few frames and teach edge."
    ),
]
MqttOption = Annotated[
    str | None,
    typer.Option(
        metavar="URL",
        envvar="CAC_EDGE_MQTT",
        help="Publish counts and crossings to mqtt[s]://USER:PASSWORD@HOST/PREFIX.",
    ),
]
OverwriteOption = Annotated[
    bool,
    typer.Option(
        "--overwrite", help="Replace files that are not this command's own earlier output."
    ),
]
SetOption = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="NAME", help="A set of DATA, such as train. Repeat it."),
]
ClassOption = Annotated[
    list[str] | None,
    typer.Option("--class", metavar="NAME", help="A labelled class to count. Repeat it to join."),
]
ObjectSizeOption = Annotated[
    float | None,
    typer.Option(
        metavar="PIXELS",
        help="How large the objects are, for labels without boxes. Default: estimated.",
        callback=check_positive,
    ),
]


def parse_line(text: str) -> Line:
    name, _, rest = text.rpartition("=")
    if len(numbers := typed_numbers(rest)) != 4:
        raise InputError(f"a line is NAME=x1,y1,x2,y2, not {text!r}")
    x1, y1, x2, y2 = numbers
    return Line(name.strip() or "line", (x1, y1), (x2, y2))


def parse_zone(text: str) -> Zone:
    name, _, rest = text.rpartition("=")
    if not (corners := _corners(rest)):
        raise InputError(f"a zone is NAME=x,y,x,y,x,y with three corners or more, not {text!r}")
    return Zone(name.strip() or "zone", corners)


def parse_polygon(text: str) -> list[Point]:
    if not (corners := _corners(text)):
        raise InputError(f"a polygon is x,y,x,y,x,y with three corners or more, not {text!r}")
    return corners


def _corners(text: str) -> list[Point]:
    """None at all, unless there are three or more."""
    if len(numbers := typed_numbers(text)) < 6 or len(numbers) % 2:
        return []
    return list(zip(numbers[::2], numbers[1::2], strict=True))
