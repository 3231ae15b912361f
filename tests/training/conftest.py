import pytest

from cac_edge.demo import Belt
from tests.material import write_material, write_set


@pytest.fixture(scope="package")
def data(tmp_path_factory, belt):
    return write_material(tmp_path_factory.mktemp("data"), belt)


@pytest.fixture(scope="package")
def labelled(tmp_path_factory):
    folder = tmp_path_factory.mktemp("labelled")
    write_set(folder, Belt(320, 256, frames=3), frames=3)
    return folder
