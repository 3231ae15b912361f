"""Labels in a CSV file: a row per point or box, or a row per image with its count."""

import csv
import re
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import numpy as np

from cac_edge.errors import InputError
from cac_edge.labels.folder import Folder, NotLabelsError, read_lines
from cac_edge.labels.labelled import LabelledImage, check_rows

# Headings, in lower case and without spaces, marks or units. The first that is present wins.
HEADINGS = {
    "image": "image filename file imagename imagepath imagefile imageid img photo path source name",
    "class": "class label category classname classid categoryid",
    "count": "count counts total number objects n",
    "x": "x cx xcenter centerx xcentre centrex",
    "y": "y cy ycenter centery ycentre centrey",
    "x1": "x1 xmin",
    "y1": "y1 ymin",
    "x2": "x2 xmax",
    "y2": "y2 ymax",
}
FORMS = (("x1", "y1", "x2", "y2"), ("x", "y"), ("count",))
SIZES = {"w", "width"}
DELIMITERS = ",;\t|"
MOST_TITLE_LINES = 20


class Layout(NamedTuple):
    delimiter: str
    first_line: int  # Of the data, from 0.
    columns: dict[str, int]
    headings: list[str]
    form: tuple[str, ...]


def read_table(file: Path, folder: Folder) -> list[LabelledImage]:
    lines = read_lines(file)
    of_one_image = bool(folder.named(file.stem))
    if of_one_image and not any(re.search(r"\b\d", line) for line in lines):
        return [LabelledImage.of(folder.image(file.stem, file, str(file)), np.zeros((0, 2)))]
    layout = _find_layout(file, lines, folder)
    width = len(layout.headings)
    rows: dict[Path, dict[str, list[float]]] = defaultdict(dict)
    classes: dict[Path, list[str]] = defaultdict(list)
    images: dict[str, Path] = {}
    for number, line in enumerate(lines[layout.first_line :], start=layout.first_line + 1):
        place = f"{file}, line {number}"
        cells = _split(line, layout.delimiter, place)
        if not any(cells) or (layout.first_line and cells == layout.headings):  # Joined files.
            continue
        if any(cells[width:]):
            raise InputError(f"{place}: it has more cells than the {width} columns")
        cells += [""] * width
        record = {key: cells[index] for key, index in layout.columns.items()}
        name = record.get("image", file.stem)
        if name not in images:
            images[name] = folder.image(name, file, place)
        found = rows[images[name]]
        if layout.form == ("count",):
            if found or not re.fullmatch(r"\d{1,9}([.,]00?)?|\d[.,]\d+[eE]\+0?\d", record["count"]):
                fault = "has a count already" if found else f"has the count {record['count']!r}"
                raise InputError(f"{place}: {name} {fault}; give one, in plain digits")
        elif not any(record[key] for key in layout.form):
            continue  # An image with no objects.
        found[place] = [_number(record[key], layout.delimiter, place) for key in layout.form]
        classes[images[name]] += [record["class"]] if "class" in record else []
    if not rows:
        raise InputError(f"{file} has headings but no rows")
    return [_labelled(image, found, classes[image], layout) for image, found in rows.items()]


def _labelled(
    image: Path, found: dict[str, list[float]], classes: list[str], layout: Layout
) -> LabelledImage:
    values = np.array(list(found.values())).reshape(-1, len(layout.form))
    if layout.form == ("count",):
        return LabelledImage(image, np.zeros((0, 2)), np.zeros((0, 4)), None, round(values[0, 0]))
    check_rows(values, image, list(found))
    return LabelledImage.of(image, values, classes)


def _find_layout(file: Path, lines: list[str], folder: Folder) -> Layout:
    """From the first line that holds headings or, with none, an image's name and numbers."""
    for index, line in enumerate(lines[:MOST_TITLE_LINES]):
        for delimiter in DELIMITERS:
            cells = _split(line, delimiter, f"{file}, line {index + 1}")
            columns = _columns(cells)
            if "class" in columns and "image" not in columns and index + 1 < len(lines):
                # ImageJ's Label column holds the image's name.
                below = _split(lines[index + 1], delimiter, f"{file}, line {index + 2}")
                if any(folder.named(cell) for cell in below[columns["class"] :][:1] if "." in cell):
                    columns["image"] = columns.pop("class")
            for form in FORMS:
                if {*form} <= {*columns} and ("image" in columns or folder.named(file.stem)):
                    words = {*map(_word, cells)}
                    if form == ("x", "y") and "x" in words and words & SIZES and "bx" not in words:
                        raise InputError(
                            f"{file}, line {index + 1}: beside a width, x and y could be a corner "
                            "or the centre; name centres cx and cy, or give x1,y1,x2,y2"
                        )
                    return Layout(delimiter, index + 1, columns, cells, form)
                # Four unnamed numbers could be corners, or a corner and a size.
                if len(cells) == len(form) + 1 < 4 and folder.named(cells[0]) and not index:
                    columns = {key: place for place, key in enumerate(("image", *form))}
                    return Layout(delimiter, index, columns, cells, form)
    raise NotLabelsError(
        f"{file}, line 1: expected the headings image,x,y or image,x1,y1,x2,y2 or image,count"
    )


def _word(heading: str) -> str:
    return re.sub(r"[(\[](px|pixels?)[)\]]|[\W_]", "", heading.lower())


def _columns(cells: list[str]) -> dict[str, int]:
    words = [_word(cell) for cell in cells]
    return {
        key: words.index(word)
        for key, spellings in HEADINGS.items()
        for word in reversed(spellings.split())
        if word in words
    }


def _split(line: str, delimiter: str, place: str) -> list[str]:
    try:
        cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
    except csv.Error as error:
        raise InputError(f"{place}: {error}") from error
    return [cell.strip() for cell in cells]


def _number(text: str, delimiter: str, place: str) -> float:
    if re.fullmatch(r"[1-9]\d{0,2},\d{3}", text) and delimiter != ";":
        raise InputError(f"{place}: the comma in {text!r} could mark decimals or thousands")
    try:
        return float(text.replace(",", "."))
    except ValueError:
        raise InputError(f"{place}: {text!r} is not a number") from None
