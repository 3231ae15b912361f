import sys

import cv2
import pytest
from hypothesis import settings

from cac_edge import Counter, cli, model_file
from cac_edge.demo import Belt
from cac_edge.model_file import Model
from cac_edge.runtime.backend import Backend
from tests.untaught import untaught  # noqa: F401 (a fixture)

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _own_engine_cache(monkeypatch, tmp_path):
    monkeypatch.setenv("CAC_EDGE_CACHE", str(tmp_path / "engines"))


@pytest.fixture(autouse=True)
def _quick_photo_model(request, monkeypatch):
    """Photos are counted with `edge`, unless a test asks for the `large` fixture."""
    if "large" not in request.fixturenames:
        monkeypatch.setattr(model_file, "PHOTO_MODEL", "edge")


@pytest.fixture(scope="session")
def large():
    with Counter("edge-large", "onnxruntime") as counter:
        yield counter


@pytest.fixture
def models_loaded(monkeypatch):
    """The name of each counter's model, as they are made."""
    names, start = [], Backend.__init__
    monkeypatch.setattr(Backend, "__init__", lambda b, m: names.append(m.spec.name) or start(b, m))
    return names


@pytest.fixture(scope="session")
def model():
    return Model.load("edge")


@pytest.fixture(scope="session")
def counter():
    with Counter(backend="onnxruntime") as counter:
        yield counter


@pytest.fixture(scope="session")
def belt():
    return Belt(640, 400, frames=6)


@pytest.fixture(scope="session")
def washers(counter, belt):
    return counter.embed(belt[0].image, belt.examples(), "washers")


@pytest.fixture(scope="session")
def blocks(counter, belt):
    return counter.embed(belt[0].image, belt.examples(belt[0].blocks), "blocks")


@pytest.fixture
def photo(tmp_path, belt):
    cv2.imwrite(str(tmp_path / "photo.png"), belt[0].image)
    return tmp_path / "photo.png"


@pytest.fixture
def clip(tmp_path, belt):
    from cac_edge.outputs.video import VideoWriter  # The backends' tests run without PyAV.

    writer = VideoWriter(tmp_path / "clip.mp4", 10)
    for index, frame in enumerate(belt):
        writer.write(frame.image, index / 10)
    writer.close()
    return tmp_path / "clip.mp4"


@pytest.fixture
def run(monkeypatch, capsys, tmp_path):
    """Runs `cac-edge` in a scratch folder; gives its status, output and errors."""

    def run(*arguments):
        monkeypatch.chdir(tmp_path)
        monkeypatch.setattr(sys, "argv", ["cac-edge", *map(str, arguments)])
        monkeypatch.setattr("signal.signal", lambda *_: None)
        with pytest.raises(SystemExit) as stop:
            cli.main()
        return (stop.value.code or 0, *capsys.readouterr())

    return run


@pytest.fixture
def one_size(monkeypatch):
    """Turns off the small passes that look for objects of other sizes."""
    monkeypatch.setattr("cac_edge.mixed_sizes.MixedSizes._ladder", lambda *_: {})


@pytest.fixture
def passes(monkeypatch):
    """The frame's shape and the number of slots, for each run of a network."""
    seen, run = [], Backend.run

    def noting(backend, frame, slots):
        seen.append((frame.shape, len(slots)))
        return run(backend, frame, slots)

    monkeypatch.setattr(Backend, "run", noting)
    return seen
