"""Labelled images, in the layouts that people have them in. docs/labels.md describes each."""

from cac_edge.labels.labelled import LabelledImage, with_size
from cac_edge.labels.sets import label_files, pick_sets, read_sets

__all__ = ["LabelledImage", "label_files", "pick_sets", "read_sets", "with_size"]
