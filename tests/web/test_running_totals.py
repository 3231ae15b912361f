import pytest

from cac_edge import Line
from cac_edge.setup_file import CameraSetup
from cac_edge.tracking.regions import Crossings
from cac_edge.tracking.tick import Figures
from cac_edge.web.running_totals import RunningTotals
from tests.tracking.scenes import BLANK, found

SETUP = CameraSetup("a", "0", ("object",), lines=(Line("gate", (120, 160), (120, 0)),))
EARLIER = {"object": Figures(2, 30, {"gate": Crossings(7, 1), "gone": Crossings(1, 1)}, {})}


@pytest.mark.parametrize(("dark_seconds", "total"), [(0, 31), (4, 31), (12, 33)])
def test_objects_in_view_before_a_restart_are_not_counted_again(dark_seconds, total):
    totals, still = RunningTotals(SETUP, EARLIER), [(20, 20), (200, 20)]
    walking = [[*still, (x, 100)] for x in range(60, 180, 10)]
    for index, points in enumerate([[]] * 5 * dark_seconds + [still] * 10 + walking):
        tick = totals.add(totals.tally.update(BLANK, found(points), index / 5))
    assert tick.overall == (3, total, {"gate": (8, 1)}, {})
