import os

import pytest


@pytest.fixture(scope="session")
def yolo_graph(tmp_path_factory):
    """YOLO26n at 640x384 as Ultralytics exports it. Untrained weights take the same time."""
    folder = tmp_path_factory.mktemp("yolo")
    # Keeps Ultralytics from reporting usage, installing packages and writing to the home folder.
    os.environ.update(YOLO_OFFLINE="1", YOLO_AUTOINSTALL="false", YOLO_CONFIG_DIR=str(folder))
    from ultralytics import YOLO

    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        name = YOLO("yolo26n.yaml").export(
            format="onnx", imgsz=(384, 640), opset=18, simplify=False
        )
    return (folder / name).read_bytes()
