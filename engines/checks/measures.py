"""What the checks share: agreement with the CPU, timing, and a failure that ends only its part."""

import time
import traceback
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from cac_edge import Result
from cac_edge.evaluation import count_matches, counts_agree

Outcome = dict[str, Any]


def agree(found: Result, true: Result) -> bool:
    matched = count_matches(found.points, true.points, 8)
    return counts_agree(found.count, true.count) and counts_agree(matched, len(true.points))


def verdict(passed: bool) -> Outcome:
    return {"status": "passed" if passed else "failed"}


def milliseconds(call: Callable[[], object]) -> float:
    started = time.perf_counter()
    call()
    return 1000 * (time.perf_counter() - started)


def percentiles(times: Sequence[float], *ranks: int) -> dict[str, float]:
    return {f"p{rank}": round(float(np.percentile(times, rank)), 3) for rank in ranks}


def attempt(part: Callable[[], Outcome]) -> Outcome:
    """The part's outcome and duration. Any error belongs in the report, a driver's own too."""
    started = time.perf_counter()
    try:
        outcome = part()
    except Exception as error:
        outcome = verdict(False) | {"reason": f"{type(error).__name__}: {error}"}
        traceback.print_exc()
    return outcome | {"seconds": round(time.perf_counter() - started, 2)}
