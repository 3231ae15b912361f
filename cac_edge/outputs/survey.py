"""A survey's files: the marked mosaic, and beside it a table of the objects' places."""

import csv
import logging
from pathlib import Path

import numpy as np

from cac_edge.errors import InputError, OutputError
from cac_edge.files import replacing
from cac_edge.media.address import Address
from cac_edge.media.sources import SURVEY_COLUMNS, is_survey
from cac_edge.outputs.annotated import PICTURE_SUFFIXES, write_picture
from cac_edge.outputs.drawing import annotate
from cac_edge.outputs.records import looks_like_formula
from cac_edge.tracking.tally import Tally
from cac_edge.tracking.tick import Tick

log = logging.getLogger(__name__)


def survey_files(picture: Path) -> list[Path]:
    """Only an earlier survey is overwritten: `--survey *.jpg` must not eat the first photo."""
    if picture.suffix.lower() not in PICTURE_SUFFIXES:
        raise InputError("--survey takes the name of the picture to write, such as survey.jpg")
    table = picture.with_suffix(".csv")
    for path in (picture, table):
        if path.exists() and not is_survey(picture):
            raise OutputError(f"{path} exists and is no earlier survey's; choose another name")
    return [picture, table]


class SurveyWriter:
    """Writes on `close`, so an interrupted flight still has the survey of what was flown."""

    def __init__(self, picture: Path, table: Path, tally: Tally) -> None:
        self._picture, self._table, self._tally = picture, table, tally
        self._counted = False

    def start(self, source: Path | Address, fps: float) -> None:
        pass

    def write(self, tick: Tick) -> None:
        self._counted = True

    def close(self) -> None:
        if not self._counted:
            return
        survey = self._tally.survey()
        objects = survey.objects
        names = [f"'{name}" if looks_like_formula(name) else name for name in objects.counts]
        numbers = np.column_stack([objects.points, objects.scores]).astype(float).round(2).tolist()
        with replacing(self._table) as draft, draft.open("w", encoding="utf-8", newline="") as file:
            writer = csv.writer(file)
            writer.writerow(SURVEY_COLUMNS)
            for identity, label, row in zip(survey.ids, objects.labels, numbers, strict=True):
                writer.writerow([identity, names[label], *row])
        write_picture(self._picture, annotate(survey.mosaic, objects))
        if survey.pieces > 1:
            log.warning(
                "the survey has %d pieces that could not be joined; where they overlap, objects "
                "are counted twice",
                survey.pieces,
            )
