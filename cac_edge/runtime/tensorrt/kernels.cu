// The steps before and after the engine. engines/compile_kernels.py makes kernels.ptx from this.
// Each kernel takes one struct of 64-bit integers, in the order that finder.py gives them.

typedef long long Int;
typedef unsigned char Byte;

struct Scaling {
    const Byte* source;
    Int row_stride, pixel_stride, channel_stride;
    Int box, boxes_down, boxes_across;  // The source is averaged in squares of this side,
    Int height, width;                  // and then interpolated to this size.
    Byte* tile;
    Int top, left, tile_height, tile_width;
    Int grey;  // What lies beyond the scaled frame.
};

struct Collecting {
    const float* maps;
    Int map_height, map_width, targets;
    Int top, bottom, left, right;  // The cells that count,
    Int first_row, first_column;   // and the place of the first in the whole frame's maps.
    Int threshold;                 // The bits of a float.
    Int tag;
    unsigned* count;  // It goes on past the capacity, so that the host can make room.
    float* rows;
    Int capacity;
};

const int CHANNELS = 7;

__device__ inline int within(int value, int count) {
    return value < 0 ? 0 : value < count ? value : count - 1;
}

extern "C" __global__ void scale(Scaling job) {
    const int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x >= job.tile_width || y >= job.tile_height) return;
    Byte* pixel = job.tile + 3 * (y * job.tile_width + x);
    if (x + job.left >= job.width || y + job.top >= job.height) {
        pixel[0] = pixel[1] = pixel[2] = (Byte)job.grey;
        return;
    }
    const int box = job.box;
    const float across = (x + job.left + 0.5f) * ((float)job.boxes_across / job.width) - 0.5f;
    const float down = (y + job.top + 0.5f) * ((float)job.boxes_down / job.height) - 0.5f;
    const int left = floorf(across), top = floorf(down);
    float sums[3] = {0, 0, 0};
#pragma unroll 1
    for (int corner = 0; corner < 4; corner++) {
        const int right = corner % 2, below = corner / 2;
        const float weight = fabsf(left + 1 - right - across) * fabsf(top + 1 - below - down);
        if (weight == 0) continue;
        const Byte* first = job.source + within(top + below, job.boxes_down) * box * job.row_stride +
                            within(left + right, job.boxes_across) * box * job.pixel_stride;
#pragma unroll 1
        for (int row = 0; row < box; row++)
#pragma unroll 1
            for (int column = 0; column < box; column++) {
                const Byte* at = first + row * job.row_stride + column * job.pixel_stride;
                for (int c = 0; c < 3; c++) sums[c] += weight * at[c * job.channel_stride];
            }
    }
    for (int c = 0; c < 3; c++) pixel[c] = (Byte)(sums[c] / ((float)box * box) + 0.5f);
}

// A row for each peak above the threshold: the tag, target, row and column, then each map's value.
extern "C" __global__ void collect(Collecting job) {
    const int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x + job.left >= job.right || y + job.top >= job.bottom) return;
    const Int area = job.map_height * job.map_width;
#pragma unroll 1
    for (int target = 0; target < job.targets; target++) {
        const float* cell =
            job.maps + target * CHANNELS * area + (y + job.top) * job.map_width + x + job.left;
        if (!(cell[0] > __int_as_float((int)job.threshold))) continue;
        const unsigned place = atomicAdd(job.count, 1u);
        if (place >= job.capacity) continue;
        float* row = job.rows + (Int)place * (4 + CHANNELS);
        row[0] = job.tag;
        row[1] = target;
        row[2] = y + job.first_row;
        row[3] = x + job.first_column;
        for (int c = 0; c < CHANNELS; c++) row[4 + c] = cell[c * area];
    }
}
