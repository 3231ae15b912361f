// Runs the CUDA kernels' source on the CPU, one thread after another, for the stand-in driver.

#include <cmath>
#include <cstring>

#define __global__
#define __device__

static thread_local struct { unsigned x, y; } blockIdx, blockDim, threadIdx;

static unsigned atomicAdd(unsigned* sum, unsigned more) { return (*sum += more) - more; }

static float __int_as_float(int bits) {
    float value;
    std::memcpy(&value, &bits, sizeof value);
    return value;
}

#include "../../cac_edge/runtime/tensorrt/kernels.cu"

// Backwards, since a GPU promises no order.
template <typename Job>
static void launch(void (*kernel)(Job), const unsigned* sizes, const Job* job) {
    blockDim = {sizes[2], sizes[3]};
    for (unsigned y = sizes[1] * sizes[3]; y--;)
        for (unsigned x = sizes[0] * sizes[2]; x--;) {
            blockIdx = {x / blockDim.x, y / blockDim.y};
            threadIdx = {x % blockDim.x, y % blockDim.y};
            kernel(*job);
        }
}

extern "C" {
int size_of_scale = sizeof(Scaling), size_of_collect = sizeof(Collecting);
void launch_scale(const unsigned* sizes, const Scaling* job) { launch(scale, sizes, job); }
void launch_collect(const unsigned* sizes, const Collecting* job) { launch(collect, sizes, job); }
}
