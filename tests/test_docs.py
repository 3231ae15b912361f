import re
import shlex
import shutil
from pathlib import Path

import cv2
import pytest

from cac_edge.demo import Belt
from cac_edge.outputs.video import VideoWriter

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "engines/README.md", *sorted(ROOT.glob("docs/*.md"))]


NEEDS_MORE = re.compile("://|--ray|--model")  # A camera, a cluster or training: see their tests.


def blocks_of(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.S)


def run_python(page):
    names = {}
    for block in blocks_of(page, "python"):
        exec(block, names)
    return names


def commands(page):
    lines = "".join(blocks_of(page, "sh")).replace("\\\n", "").splitlines()
    counting = [line for line in lines if re.match("cac-edge (count|embed)", line)]
    return [
        shlex.split(line, comments=True)[1:] for line in counting if not NEEDS_MORE.search(line)
    ]


@pytest.fixture
def files(tmp_path, monkeypatch, photo, clip, washers):
    """Those that the docs name."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "photos").mkdir()
    for name in ("tray", "field", "next-field", "photos/1", "photos/2"):
        cv2.imwrite(f"{name}.jpg", cv2.resize(cv2.imread(str(photo)), (720, 450)))
    for name in ("belt", "flight", "flight-1", "flight-2"):
        shutil.copy(clip, f"{name}.mp4")
    for name in ("parts", "sheep"):
        washers.save(f"{name}.cac")
    (tmp_path / "cac-edge.yaml").write_text(*blocks_of("docs/serve.md", "yaml"))


@pytest.mark.parametrize("page", [*filter(commands, PAGES)], ids=lambda page: page.name)
def test_the_commands_run(run, files, page):
    for arguments in commands(page):
        status, _, errors = run(*arguments)
        assert status == 0, errors


def test_the_readme_runs(files):
    assert run_python("README.md")["tick"].index == 5


def test_the_python_page_runs(files):
    names = run_python("docs/python.md")
    assert names["tick"].count == pytest.approx(len(names["belt"][4].washers), abs=1)


def test_the_embedding_page_runs(files):
    belt, writer = Belt(), VideoWriter(Path("cac-edge-demo/belt.mp4"), 25)
    for index in range(6):
        writer.write(belt[index].image, index / 25)
    writer.close()
    names = run_python("docs/embedding.md")
    counts = [len(names["detections"]), len(names["boxes"])]
    assert counts == pytest.approx([len(belt[5].washers)] * 2, abs=2)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in [re.sub("[,`]", "", h.lower()).replace(" ", "-") for h in headings]
