"""A survey's files: the marked mosaic, and beside it a table of the objects' places."""

import csv
import logging
from pathlib import Path

import numpy as np

from cac_edge.errors import InputError
from cac_edge.files import replacing
from cac_edge.media.address import Address
from cac_edge.media.sources import SURVEY_COLUMNS
from cac_edge.outputs.annotated import PICTURE_SUFFIXES, write_picture
from cac_edge.outputs.drawing import annotate
from cac_edge.outputs.overwriting import Kind, next_free, starts_with
from cac_edge.outputs.records import looks_like_formula
from cac_edge.outputs.signatures import Signature
from cac_edge.tracking.tally import Tally
from cac_edge.tracking.tick import Tick

log = logging.getLogger(__name__)

MOSAIC = Kind.signed(Signature.SURVEY, live=Signature.LIVE_SURVEY)
TABLE = Kind("survey table", starts_with(",".join(SURVEY_COLUMNS).encode() + rb"\r?\n"))


def survey_files(picture: Path) -> list[tuple[Path, Kind]]:
    """The mosaic and the table that a survey writes."""
    if picture.suffix.lower() not in PICTURE_SUFFIXES:
        raise InputError("--survey takes the name of the picture to write, such as survey.jpg")
    return [(picture, MOSAIC), (picture.with_suffix(".csv"), TABLE)]


class SurveyWriter:
    """Writes on `close`, so an interrupted flight still has the survey of what was flown.

    Unless told to `overwrite`, it keeps a live source's survey and numbers the new one.
    """

    def __init__(self, picture: Path, tally: Tally, overwrite: bool = False) -> None:
        self._files = [path for path, _ in survey_files(picture)]
        self._tally, self._overwrite = tally, overwrite
        self._counted = self._live = False

    def start(self, source: Path | Address, fps: float) -> None:
        pass

    def write(self, tick: Tick) -> None:
        self._counted = True
        self._live |= tick.age is not None

    def close(self) -> None:
        if not self._counted:
            return
        picture, table = self._files
        if not self._overwrite and MOSAIC.was_live(picture):
            picture, table = next_free(self._files)
        survey = self._tally.survey()
        objects = survey.objects
        names = [f"'{name}" if looks_like_formula(name) else name for name in objects.counts]
        numbers = np.column_stack([objects.points, objects.scores]).astype(float).round(2).tolist()
        with replacing(table) as draft, draft.open("w", encoding="utf-8", newline="") as file:
            writer = csv.writer(file)
            writer.writerow(SURVEY_COLUMNS)
            for identity, label, row in zip(survey.ids, objects.labels, numbers, strict=True):
                writer.writerow([identity, names[label], *row])
        signature = Signature.LIVE_SURVEY if self._live else Signature.SURVEY
        write_picture(picture, annotate(survey.mosaic, objects), signature)
        if survey.pieces > 1:
            log.warning(
                "the survey has %d pieces that could not be joined; where they overlap, objects "
                "are counted twice",
                survey.pieces,
            )
