"""Switches teaching off for the tests and the speed benchmarks, where a lesson would dominate."""

import pytest

from cac_edge.teaching.teacher import Teacher


@pytest.fixture(scope="session", autouse=True)
def untaught():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Teacher, "knows_student", lambda _: False)
        patch.setenv("CAC_EDGE_TEACH", "0")  # For other processes.
        yield
