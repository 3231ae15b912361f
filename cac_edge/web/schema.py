"""The bodies of requests and replies, from which the OpenAPI description is made."""

from typing import Annotated, Any

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from cac_edge.result import Result
from cac_edge.tracking.regions import Line, Point, Zone
from cac_edge.tracking.tick import Figures
from cac_edge.web.watch import Health

Name = Annotated[str, Field(max_length=100)]
Box = tuple[float, float, float, float]


class Request(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class Region(Request):
    name: Name
    points: list[Point]


class Drawing(Request):
    """Lines, each of two points, and zones, in pixels of a frame of `size`."""

    size: tuple[int, int] | None = None
    lines: list[Region] = []
    zones: list[Region] = []


class Settings(Request):
    """What is left out stays as it is. A null threshold is the model's."""

    targets: list[Name] = []
    threshold: float | None = None
    drawing: Drawing | None = None


class Examples(Request):
    """With no boxes, the examples are of whatever repeats."""

    target: Name
    still: str
    boxes: list[Box] = []


class Still(BaseModel):
    still: str
    size: tuple[int, int]
    picture: str = Field(description="A JPEG as a data URL, perhaps smaller than `size`.")


class Objects(BaseModel):
    count: int
    counts: dict[str, int]
    points: list[Point]
    scores: list[float]
    boxes: list[Box]
    labels: list[int] = Field(description="Each object's target, as a position in `counts`.")
    warnings: list[str] = Field(description="Why the count is in doubt, and what to do.")


class Ways(BaseModel):
    forward: int
    backward: int


class Counts(BaseModel):
    count: int = Field(description="In view in the newest frame.")
    total: int = Field(description="Distinct objects since the last reset.")
    lines: dict[str, Ways]
    zones: dict[str, int]


class Camera(Counts):
    name: str
    source: str
    health: Health
    problem: str | None
    fps: float
    dropped: int
    registered: bool
    warnings: list[str] = Field(description="Why the last few seconds' figures are in doubt.")
    threshold: float
    targets: dict[str, Counts]
    drawing: Drawing


class View(BaseModel):
    """A frame with the objects found in it."""

    serial: int
    picture: str
    size: tuple[int, int]
    points: list[Point]
    sides: list[float]
    labels: list[int]
    names: list[str] = Field(description="The target of each label.")


class Moment(BaseModel):
    time: float = Field(description="Seconds before now, as a negative number.")
    count: dict[str, int]
    total: dict[str, int]


def rounded(array: np.ndarray, digits: int = 1) -> Any:
    return array.astype(float).round(digits).tolist()


def objects(result: Result) -> Objects:
    return Objects(
        count=result.count,
        counts=result.counts,
        points=rounded(result.points),
        scores=rounded(result.scores, 3),
        boxes=rounded(result.boxes),
        labels=result.labels.tolist(),
        warnings=list(result.warnings),
    )


def counts(figures: Figures) -> Counts:
    lines = {name: Ways(**ways._asdict()) for name, ways in figures.lines.items()}
    return Counts(count=figures.count, total=figures.total, lines=lines, zones=figures.zones)


def region(drawn: Line | Zone, factors: np.ndarray) -> Region:
    return Region.model_construct(name=drawn.name, points=list(drawn.scaled(factors).points))
