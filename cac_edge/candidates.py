"""What the verifier is told of each candidate object and example."""

from enum import IntEnum

MOST_CANDIDATES = 128  # That the verifier judges side by side.
LEAST_HEAT = 0.04  # A fainter peak is no candidate.


class Fact(IntEnum):
    """Lengths are in pixels of the scaled frame."""

    USED = 0  # 0 in a row that only pads a batch.
    PLACED = 1  # 0 for an example from elsewhere, which has no place and no logit.
    LABEL = 2  # 1 if known to be wanted, -1 if known not to be, else 0.
    LOGIT = 3  # Of the peak's heat.
    X = 4
    Y = 5
    WIDTH = 6
    HEIGHT = 7
