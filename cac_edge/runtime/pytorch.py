"""The PyTorch backend: FP16 on a CUDA device, FP32 on the CPU."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from cac_edge import stages
from cac_edge.errors import BackendError
from cac_edge.model_file import Model
from cac_edge.models import load_network
from cac_edge.runtime.backend import Backend, Cells, Channel, Search, min_side, slots_shape
from cac_edge.runtime.device_frame import DeviceFrame
from cac_edge.runtime.tiling import tiles
from cac_edge.scaling import halvings

MOST_SCALED_PIXELS = 4096 * 2304  # Scaling works in floats, so larger frames are left to the host.


class TorchBackend(Backend):
    name = "torch"

    def __init__(self, model: Model, device: str | None = None, half: bool | None = None) -> None:
        """By default the GPU is used if there is one, and half precision with it."""
        super().__init__(model)
        self._device = device or ("cuda" if torch.cuda.is_available() else "cpu")
        on_gpu = self._device == "cuda"
        self.finds = on_gpu and not self.spec.key_channels
        if on_gpu and not torch.cuda.is_available():
            raise BackendError(f"PyTorch {torch.__version__} finds no CUDA device")
        self._half = on_gpu if half is None else half
        self.precision = "FP16" if self._half else "FP32"
        where = torch.cuda.get_device_name() if on_gpu else "the CPU"
        self.description = f"PyTorch {torch.__version__}, {self.precision} on {where}"

    def find(self, search: Search) -> Cells | None:
        frame, (width, height), slots, threshold = search
        if not self.finds or max(frame.size // 3, width * height) > MOST_SCALED_PIXELS:
            return None
        spec, stride, found = self.spec, self.spec.map_stride, []
        with stages.stage("scale"):
            source = frame if isinstance(frame, DeviceFrame) else search.on_host()
        self.prepare()  # Outside inference mode, as `warmup` would.
        with self._lock, self._inference():
            self.prepare()
            with self._stage("upload"):
                pixels, vectors = self._tensor(source), self._tensor(slots)
            parts = tiles(height, width, spec, self.max_side)
            with self._stage("scale"):
                scaled = _stretch(pixels, width, height, 2 ** halvings(source, width, height))
                padding = (0, 0, 0, parts[-1][1].stop - width, 0, parts[-1][0].stop - height)
                scaled = functional.pad(scaled, padding, value=spec.pad_value)
            for y, x in parts:
                with self._stage("network"):
                    tile = scaled[y.start : y.stop, x.start : x.stop].contiguous()
                    maps = self._network(tile, vectors).unflatten(0, (-1, len(Channel)))
                with self._stage("peaks"):
                    kept = maps[..., y.cells(stride, y.start), x.cells(stride, x.start)]
                    places = (kept[:, Channel.PEAK] > threshold).nonzero()
                    values = kept[places[:, 0], :, places[:, 1], places[:, 2]]
                    rows = torch.cat([places.float(), values], dim=1).cpu().numpy()
                rows[:, 1:3] += y.first // stride, x.first // stride
                found.append(rows)
        return Cells.of_rows(np.concatenate(found))

    def _load(self) -> None:
        dtype = torch.float16 if self._half else torch.float32
        network = load_network(self.model)
        frame = np.zeros((min_side(self.spec), min_side(self.spec), 3), np.uint8)
        try:
            network = network.to(self._device, dtype, memory_format=torch.channels_last)  # type: ignore[call-overload]
            self._network = self._compiled(network)
            self._run(frame, np.zeros(slots_shape(self.spec), np.float32))
        except RuntimeError as error:  # A full GPU, or a build without kernels for it.
            raise BackendError(f"PyTorch cannot run the model: {error}") from error

    def _compiled(self, network: torch.nn.Module) -> Callable[[Tensor, Tensor], Tensor]:
        return network

    def _run(self, frame: np.ndarray, slots: np.ndarray) -> np.ndarray:
        with self._inference():
            with self._stage("upload"):
                inputs = self._tensor(frame), self._tensor(slots)
            with self._stage("network"):
                maps = self._network(*inputs).contiguous()
            with self._stage("peaks"):
                return np.asarray(maps.cpu().numpy())

    def _unload(self) -> None:
        del self._network

    def _tensor(self, array: np.ndarray | DeviceFrame) -> Tensor:
        if isinstance(array, DeviceFrame) and min(array.strides) >= 0:
            return torch.as_tensor(array, device=self._device)
        return torch.from_numpy(np.require(array, None, ["C", "W"])).to(self._device)

    @contextmanager
    def _inference(self) -> Iterator[None]:
        # The application's own autocast must not lower the FP32 norms.
        with torch.inference_mode(), torch.autocast(self._device, enabled=False):
            yield

    @contextmanager
    def _stage(self, name: stages.Stage) -> Iterator[None]:
        if not (stages.is_recording() and self._device == "cuda"):
            with stages.stage(name):
                yield
            return
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        start.record()
        yield
        end.record()
        end.synchronize()
        stages.add(name, start.elapsed_time(end) / 1000)


def _stretch(pixels: Tensor, width: int, height: int, box: int) -> Tensor:
    """As `cac_edge.scaling.stretch` does it."""
    if pixels.shape[:2] == (height, width):
        return pixels
    planes = pixels.permute(2, 0, 1)[None].float()
    planes = functional.avg_pool2d(planes, box)
    planes = functional.interpolate(planes, (height, width), mode="bilinear")
    return planes[0].round().byte().permute(1, 2, 0)
