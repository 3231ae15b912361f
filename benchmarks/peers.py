"""What cac-edge is timed against: YOLO26n, GMN as published, and ByteTrack."""

import os
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import cv2
import numpy as np

from cac_edge import Result
from cac_edge.runtime.openvino_cpu import OpenVinoSession

YOLO_SIDES = (384, 640)


def import_yolo(folder: Path) -> type:
    # Keeps Ultralytics from reporting usage, installing packages and writing to the home folder.
    os.environ.update(YOLO_OFFLINE="1", YOLO_AUTOINSTALL="false", YOLO_CONFIG_DIR=str(folder))
    import torch

    threads, environment = (cv2.getNumThreads(), torch.get_num_threads()), dict(os.environ)
    from ultralytics import YOLO

    # Importing it takes threads from OpenCV, and from the processes that are started later.
    cv2.setNumThreads(threads[0])
    torch.set_num_threads(threads[1])
    os.environ.clear()
    os.environ.update(environment)
    return YOLO


def export_yolo(folder: Path) -> Path:
    """With its head that needs no NMS. Untrained weights take the same time, and find nothing."""
    import pytest

    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        model = import_yolo(folder)("yolo26n.yaml")
        options = {"imgsz": YOLO_SIDES, "opset": 18, "simplify": False, "nms": False}
        return folder / model.export(format="onnx", **options)


def quantised_yolo(graph: Path) -> Path:
    """Convolutions and their activations, by the quantiser that makes our own INT8 graphs."""
    from onnxruntime import quantization

    feeds = iter([{"images": np.random.default_rng(0).random((1, 3, *YOLO_SIDES), np.float32)}])
    quantization.quantize_static(
        graph,
        graph.with_stem("int8"),
        SimpleNamespace(get_next=lambda: next(feeds, None)),
        per_channel=True,
        activation_type=quantization.QuantType.QUInt8,
        nodes_to_exclude=_head_nodes(graph),
    )
    return graph.with_stem("int8")


def _head_nodes(graph: Path) -> list[str]:
    """Decoding boxes mixes pixels with scores, which no one INT8 scale can hold."""
    import onnx

    names = [node.name for node in onnx.load(graph).graph.node]
    return [name for name in names if name.startswith("/model.23/") and "cv" not in name]


def yolo_prediction(graph: Path, backend: str) -> Callable[[np.ndarray], object]:
    """Ultralytics' own `predict`, from a BGR array to boxes, in that backend's precision."""
    path = quantised_yolo(graph) if backend == "onnxruntime-int8" else graph
    model = import_yolo(graph.parent)(path, task="detect")
    predict = partial(model.predict, imgsz=YOLO_SIDES, verbose=False, device="cpu")
    predict(np.zeros((*YOLO_SIDES, 3), np.uint8))
    if backend == "openvino":  # Its own export to OpenVINO would send telemetry.
        runner, session = model.predictor.model.backend, OpenVinoSession(graph.read_bytes())
        inputs = runner.session.get_inputs()
        runner.session = SimpleNamespace(
            get_inputs=lambda: inputs, run=lambda _, feed: [session(**feed)]
        )
    return predict


def gmn_passes(frame: np.ndarray, examples: int) -> dict[str, Callable[[], object]]:
    """In eager PyTorch. Both make one pass through the image's trunk, and one head per example."""
    import torch

    from cac_edge.models.gmn import EXEMPLAR_SIDE, Gmn

    gmn, pixels = Gmn().eval().requires_grad_(False), torch.from_numpy(frame)
    patches = pixels[:EXEMPLAR_SIDE, :EXEMPLAR_SIDE].expand(examples, -1, -1, -1)
    biases = gmn.relation.biases(gmn.vectors(patches))

    @torch.inference_mode()
    def published() -> object:
        features, vectors = gmn.features(pixels), gmn.vectors(patches).split(1)
        return [gmn.similarity(gmn.relation.concatenated(features, each)) for each in vectors]

    @torch.inference_mode()
    def cached() -> object:
        shared = gmn.relation.conv(gmn.features(pixels))
        return [gmn.similarity(gmn.relation.cached(shared, each)) for each in biases.split(1)]

    return {"published": published, "cached": cached}


def bytetrack_total(results: Iterable[Result], fps: float) -> int:
    import supervision
    from trackers import ByteTrackTracker

    # Its default thresholds suit other detectors' scores, and would drop most of these objects.
    tracker = ByteTrackTracker(
        frame_rate=fps, track_activation_threshold=0.4, high_conf_det_threshold=0.4
    )
    identities: set[int] = set()
    for result in results:
        found = supervision.Detections(result.boxes, None, result.scores, result.labels)
        identities.update(tracker.update(found).tracker_id.tolist())
    return len(identities - {-1})
