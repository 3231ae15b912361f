"""The commands about this machine: build and doctor."""

from cac_edge import BackendError, Counter, machine
from cac_edge.cli.options import ModelOption
from cac_edge.cli.terminal import printable
from cac_edge.model_file import Model
from cac_edge.runtime.selection import CPU_BACKENDS, GPU_BACKENDS
from cac_edge.runtime.tensorrt.backend import TensorRTBackend
from cac_edge.runtime.tensorrt.cache import cache_folder, forget_failure


def build(model: ModelOption = "edge") -> None:
    """Compile, check and cache the TensorRT engine for this GPU."""
    backend = TensorRTBackend(Model.load(model))
    forget_failure(backend.engine_path)
    backend.prepare()
    backend.close()
    print(f"{printable(backend.engine_path)}: ready for {backend.description}")


def doctor(model: ModelOption = "edge") -> None:
    """Show what this machine can run, and why not the rest."""
    loaded = Model.load(model)
    for name, value in {**machine.describe(), "engine cache": cache_folder()}.items():
        print(f"{name:18}{printable(value)}")
    print()
    for name, factory in (GPU_BACKENDS | CPU_BACKENDS).items():
        try:
            print(f"{name:18}yes: {factory(loaded).description}")
        except BackendError as error:
            print(f"{name:18}no: {printable(error)}")
    for line in machine.advice():
        print(f"\n{'advice':18}{line}")
    chosen = Counter(loaded)
    print(f"\n{'auto picks':18}{chosen.backend}, in {chosen.precision}")
