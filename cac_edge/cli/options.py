"""Options that several commands share."""

import re
from typing import Annotated

import typer

from cac_edge.detection import check_threshold
from cac_edge.errors import InputError

ModelOption = Annotated[str, typer.Option(help="A shipped model's name, or a model file.")]
BackendOption = Annotated[str, typer.Option(help="auto, tensorrt, torch or onnxruntime.")]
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


def parse_box(text: str) -> list[float]:
    """Four numbers as people type or paste them: 1,2,3,4 or (1, 2, 3, 4) or 1;2;3;4."""
    try:
        x1, y1, x2, y2 = map(float, re.split(r"\s*[,;]\s*|\s+", text.strip("()[] \t\r\n")))
    except ValueError:
        raise InputError(f"a box is four numbers, x1,y1,x2,y2, not {text!r}") from None
    return [x1, y1, x2, y2]
