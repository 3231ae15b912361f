import pytest
from hypothesis import given
from hypothesis import strategies as st

from cac_edge import InputError, Line, Zone
from cac_edge.media.address import locate
from cac_edge.setup_file import CameraSetup, Setup

TYPED = """\
# The north belt
cameras:
  - name: 010
    source: clips/belt.mp4
    targets: [no]
    threshold: 0.4
    lines:
      entrée: [0, 200, 360, 200]
    zones:
targets:
  no: washers.cac
"""
names = st.text(min_size=1).filter(lambda text: text.isprintable() and text.strip())


@pytest.fixture
def load(tmp_path, washers):
    washers.save(tmp_path / "washers.cac")

    def load(text, encoding="utf-8"):
        (tmp_path / "setup.yaml").write_bytes(text.encode(encoding))
        return Setup.load(tmp_path / "setup.yaml")

    return load


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_file_as_people_type_it(load, tmp_path, encoding, newline):
    setup = load(TYPED.replace("\n", newline), encoding)
    line = Line("entrée", (0, 200), (360, 200))
    assert setup.cameras == (CameraSetup("010", "clips/belt.mp4", ("no",), 0.4, None, (line,)),)
    assert setup.place(setup.cameras[0]) == tmp_path / "clips/belt.mp4"
    assert setup.targets["no"].name == "no"


def test_a_saved_file_stands_alone(load, tmp_path, washers):
    load(TYPED).save()
    (tmp_path / "washers.cac").unlink()
    assert Setup.load(tmp_path / "setup.yaml").targets["no"].size == washers.size


@given(names, st.floats(2, 600))
def test_any_name_and_place_come_back(tmp_path_factory, name, x):
    regions = (Line(name, (x, 0), (x, 300)),), (Zone(name, [(0, 0), (x, 9), (0, 50)]),)
    camera = CameraSetup("a", name, (), None, (640, 360), *regions)
    setup = Setup(tmp_path_factory.getbasetemp() / "any.yaml", cameras=(camera,))
    setup.save()
    assert Setup.load(setup.path) == setup


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("threshold", "treshold", "may have only the keys"),
        ("0.4", "0,4", "'0,4'"),
        ("0.4", "40", "below 1"),
        (", 360, 200", "", "4 numbers"),
        ("[no]", "[yes]", "no examples of the target 'yes'"),
        ("[no]", "no", "must be a list"),
        ("washers.cac", "gone.cac", "cannot read"),
        ("    zones:", "    threshold: 0.5", "a key twice"),
        ("# The north belt", "version: 2", "upgrade"),
        ("clips/belt.mp4", "rtsp://me:hunter2: @camera", "line 4 is not valid YAML"),
    ],
)
def test_a_mistake_is_named(load, old, new, cause):
    with pytest.raises(InputError, match=cause) as error:
        load(TYPED.replace(old, new))
    assert "hunter2" not in str(error.value)


def test_cameras_that_differ_only_in_a_secret_stay_apart(tmp_path):
    north, south = (locate(f"rtmp://me:old@hub/live/{key}") for key in ("north", "south"))
    Setup(tmp_path / "a.yaml").with_source(north).with_source(south).save()
    setup = Setup.load(tmp_path / "a.yaml")
    assert "south" not in setup.path.read_text()
    assert setup.camera_at(locate("rtmp://me:new@hub/live/south")) is setup.cameras[1]
    assert setup.camera_at(locate("rtmp://me:old@hub/live/east")) is None
