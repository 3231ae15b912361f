import pytest

from cac_edge.runtime.tensorrt import builder, cuda
from tests.runtime.stand_in import Driver, TensorRT


@pytest.fixture
def trt(request, monkeypatch, model):
    """Puts the stand-ins in the place of TensorRT and the driver."""
    trt = TensorRT(getattr(request, "param", "tensorrt"), Driver(), model)
    monkeypatch.setattr(builder, "import_tensorrt", lambda: trt)
    monkeypatch.setattr(cuda, "import_driver", lambda: trt.driver)
    return trt
