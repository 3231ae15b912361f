"""Makes the TensorRT backend's kernels.ptx from kernels.cu. It needs no GPU.

The driver compiles PTX for the GPU in use, but only PTX as old as itself. So give it an early
libnvrtc.so.12, such as the one in the package nvidia-cuda-nvrtc-cu12==12.1.105.
"""

import ctypes
import hashlib
from pathlib import Path

import typer

from cac_edge.runtime.tensorrt.finder import KERNELS


def main(libnvrtc: Path) -> None:
    source = KERNELS.with_suffix(".cu").read_bytes()
    ctypes.CDLL(str(next(libnvrtc.parent.glob("libnvrtc-builtins.so*"))))
    nvrtc, program = ctypes.CDLL(str(libnvrtc)), ctypes.c_void_p()
    nvrtc.nvrtcCreateProgram(ctypes.byref(program), source, b"kernels.cu", 0, None, None)
    failed = nvrtc.nvrtcCompileProgram(program, 1, (ctypes.c_char_p * 1)(b"-arch=compute_70"))
    text = ctypes.create_string_buffer(2**20)
    if failed:
        nvrtc.nvrtcGetProgramLog(program, text)
        raise SystemExit(text.value.decode())
    nvrtc.nvrtcGetPTX(program, text)
    heading = f"// Made from kernels.cu with the SHA-256 {hashlib.sha256(source).hexdigest()}\n"
    KERNELS.write_text(heading + text.value.decode().rstrip() + "\n")


if __name__ == "__main__":
    typer.run(main)
