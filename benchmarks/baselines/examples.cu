// The small kernels in examples/, by hand: the same algorithms, tile sizes and arithmetic.
// Those without tiles read their block size at run time, so that the benchmark can give each its best.

extern "C" __global__ void saxpy(float a, const float* __restrict__ x, float* __restrict__ y, int n)
{
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] += a * x[i];
}

extern "C" __global__ void stencil(
    float rate, const float* __restrict__ old, float* __restrict__ fresh, int nz, int ny, int nx)
{
    const int x = blockIdx.x * blockDim.x + threadIdx.x + 1;
    const int y = blockIdx.y * blockDim.y + threadIdx.y + 1;
    const int z = blockIdx.z * blockDim.z + threadIdx.z + 1;
    if (x >= nx - 1 || y >= ny - 1 || z >= nz - 1) return;
    const int i = (z * ny + y) * nx + x, plane = ny * nx;
    const float here = old[i];
    const float around = old[i - plane] + old[i + plane] + old[i - nx] + old[i + nx] + (old[i - 1] + old[i + 1]);
    fresh[i] = here + rate * (around - 6 * here);
}

// Blocks of 32 by 8.
extern "C" __global__ void __launch_bounds__(256) transpose(
    const float* __restrict__ source, float* __restrict__ target, int height, int width)
{
    __shared__ float tile[32][33];
    int x = blockIdx.x * 32 + threadIdx.x, y = blockIdx.y * 32 + threadIdx.y;
#pragma unroll
    for (int k = 0; k < 32; k += 8)
        if (y + k < height && x < width) tile[threadIdx.y + k][threadIdx.x] = source[(y + k) * width + x];
    __syncthreads();
    x = blockIdx.y * 32 + threadIdx.x, y = blockIdx.x * 32 + threadIdx.y;
#pragma unroll
    for (int k = 0; k < 32; k += 8)
        if (y + k < width && x < height) target[(y + k) * height + x] = tile[threadIdx.x][threadIdx.y + k];
}

// Blocks of 16 by 16, each of which makes a tile of 64 by 64.
extern "C" __global__ void __launch_bounds__(256) matmul(
    const float* __restrict__ a, const float* __restrict__ b, float* __restrict__ out, int rows, int depth, int columns)
{
    __shared__ __align__(16) float a_tile[64][16], b_tile[16][64];
    const int x = threadIdx.x, y = threadIdx.y, top = blockIdx.y * 64 + y, left = blockIdx.x * 64 + x;
    float sums[4][4] = {};
    for (int start = 0; start < depth; start += 16) {
#pragma unroll
        for (int k = 0; k < 64; k += 16) {
            a_tile[y + k][x] = top + k < rows && start + x < depth ? a[(top + k) * depth + start + x] : 0;
            b_tile[y][x + k] = start + y < depth && left + k < columns ? b[(start + y) * columns + left + k] : 0;
        }
        __syncthreads();
#pragma unroll
        for (int k = 0; k < 16; k++)
#pragma unroll
            for (int i = 0; i < 4; i++)
#pragma unroll
                for (int j = 0; j < 4; j++) sums[i][j] += a_tile[y + 16 * i][k] * b_tile[k][x + 16 * j];
        __syncthreads();
    }
#pragma unroll
    for (int i = 0; i < 4; i++)
#pragma unroll
        for (int j = 0; j < 4; j++)
            if (top + 16 * i < rows && left + 16 * j < columns) out[(top + 16 * i) * columns + left + 16 * j] = sums[i][j];
}

// A thread's elements. The usual `for (i = first; i < n; i += step)` is not unrolled, and is slower.
struct Share {
    int first, step, count;
    __device__ Share(int n)
        : first(blockIdx.x * 256 + threadIdx.x), step(gridDim.x * 256), count(first < n ? (n - first - 1) / step + 1 : 0) {}
};

// Blocks of 256, eight for each multiprocessor.
extern "C" __global__ void __launch_bounds__(256) reduction(const float* __restrict__ x, float* total, int n)
{
    __shared__ float partial[8];
    float value = 0;
    const Share share(n);
#pragma unroll 16
    for (int k = 0; k < share.count; k++) value += x[share.first + k * share.step];
    for (int distance = 16; distance; distance /= 2) value += __shfl_down_sync(0xffffffffu, value, distance);
    if (threadIdx.x % 32 == 0) partial[threadIdx.x / 32] = value;
    __syncthreads();
    if (threadIdx.x == 0) {
        for (int k = 1; k < 8; k++) value += partial[k];
        atomicAdd(total, value);
    }
}

// Likewise.
extern "C" __global__ void __launch_bounds__(256) histogram(const unsigned char* __restrict__ data, int* counts, int n)
{
    __shared__ int partial[256];
    partial[threadIdx.x] = 0;
    __syncthreads();
    const Share share(n);
#pragma unroll 4
    for (int k = 0; k < share.count; k++) atomicAdd(&partial[data[share.first + k * share.step]], 1);
    __syncthreads();
    atomicAdd(&counts[threadIdx.x], partial[threadIdx.x]);
}

extern "C" __global__ void mandelbrot(float step, int limit, int* __restrict__ counts, int height, int width)
{
    const int j = blockIdx.x * blockDim.x + threadIdx.x, i = blockIdx.y * blockDim.y + threadIdx.y;
    if (i >= height || j >= width) return;
    const float real = j * step - 2, imaginary = i * step - 1.5f;
    float x = 0, y = 0;
    int n = 0;
    while (n < limit && x * x + y * y <= 4) {
        const float next = x * x - y * y + real;
        y = 2 * x * y + imaginary;
        x = next;
        n++;
    }
    counts[i * width + j] = n;
}

extern "C" __global__ void gravity(const float4* __restrict__ bodies, float3* __restrict__ accelerations, int n)
{
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    const float4 here = bodies[i];
    float3 total = {0, 0, 0};
    for (int j = 0; j < n; j++) {
        const float4 other = bodies[j];
        const float x = other.x - here.x, y = other.y - here.y, z = other.z - here.z;
        const float squared = x * x + y * y + z * z + 1e-4f, pull = other.w / (squared * sqrtf(squared));
        total.x += x * pull, total.y += y * pull, total.z += z * pull;
    }
    accelerations[i] = total;
}
