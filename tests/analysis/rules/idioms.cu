// Kernels that look like a fault and are none, and faults written otherwise than in the examples.
#include <cuda_fp16.h>
#define KERNEL extern "C" __global__ void
#define I (blockIdx.x * blockDim.x + threadIdx.x)
#define ROW (blockIdx.y * blockDim.y + threadIdx.y)

KERNEL sines(const float* x, float* y, int n) {
  for (int j = 0; j < n; ++j) y[I] += sinf(x[I] * j) * cosf(x[I] + j) + tanf(y[I]);
}
KERNEL sine_times_double(const float* x, float* y) { y[I] = sinf(x[I]) * 0.1 + 3.3; }
KERNEL double_result(const float* x, double* y) { y[I] = x[I] * 0.1; }
KERNEL double_in_vector(float4* x) { x[I].x = 0.5 * x[I].y * (1.0 + x[I].z); }
KERNEL prints(const float* x) { if (x[I] < 0) printf("%d %f\n", I, x[I]); }
KERNEL constant_divisor(const float* x, float* y, size_t n) { y[I] = x[(n + I) / 1000]; }
KERNEL long_grid_stride(const float4* x, float4* y, size_t n) {
  for (size_t i = I; i < n; i += (size_t)gridDim.x * blockDim.x) y[i] = x[i];
}
KERNEL reciprocal(const float4* x, float* y) { y[I] = 1.f / (x[I].x + x[I].y + x[I].z + x[I].w); }
KERNEL half_atomic(const __half* x, __half* y) { atomicAdd(y + I % 8, x[I]); }
KERNEL float_maximum(const float* x, int* y) {
  for (int old = *y, seen = ~old; seen != old;) {
    seen = old;
    old = atomicCAS(y, seen, __float_as_int(fmaxf(x[I], __int_as_float(seen))));
  }
}
KERNEL lock(int* x, float* y) {
  while (atomicCAS(x, 0, blockIdx.x + 1) != 0) {}
  y[0] += 1;
  atomicExch(x, 0);
}
KERNEL probe(int* table, const int* keys) {
  for (int key = keys[I], at = key & 1023; atomicCAS(table + at, 0, key) != 0;) at = at + 1 & 1023;
}
KERNEL naive_product(const float* a, const float* b, float* c, int n) {
  float sum = 0;
  for (int k = 0; k < n; ++k) sum += a[ROW * n + k] * b[k * n + I];
  c[ROW * n + I] = sum;
}
KERNEL dot(const float* a, const float* b, float* c, int n) {
  float sum = 0;
  for (int k = I; k < n; k += 1024) sum += a[k] * b[k];
  c[I] = sum;
}
KERNEL gather(const int* x, int* y, int n) {
  for (int j = 0; j < 8; ++j) y[I] += x[x[I + j * n]];
}
KERNEL strided(const float* x, float* y) { y[I] = x[I * 32]; }
KERNEL one_bank(const float* x, float* y) {
  __shared__ float t[8192];
  t[threadIdx.x * 32] = x[I];
  __syncthreads();
  y[I] = t[threadIdx.x];
}
KERNEL idle_barrier(const float* x, float* y, int n) {
  float sum = 0;
  for (int j = 0; j < n; ++j) {
    sum += x[j * n + I];
    __syncthreads();
  }
  y[I] = sum;
}
template <int PITCH>
__device__ void transpose(const float* x, float* y) {
  __shared__ float t[32][PITCH];
  int lane = threadIdx.x % 32, warp = threadIdx.x / 32;
  t[warp][lane] = x[I];
  __syncthreads();
  y[I] = t[lane][warp];
}
KERNEL column_of_tile(const float* x, float* y) { transpose<32>(x, y); }
KERNEL column_of_padded_tile(const float* x, float* y) { transpose<33>(x, y); }
__device__ float either(bool first, float value, int n) {
  if (first)
    for (int j = 0; j < n; ++j) value = value * value + 0.25f;
  else
    for (int j = 0; j < n; ++j) value = __sinf(value) + 1;
  return value;
}
KERNEL odd_and_even_lanes(float* y, int n) { y[I] = either(I % 2, y[I], n); }
KERNEL odd_and_even_warps(float* y, int n) { y[I] = either(threadIdx.x / 32 % 2, y[I], n); }
KERNEL first_lane_sums(float* y, int n) {
  if (threadIdx.x % 32 == 0) y[I] = either(true, y[I], n);
}
KERNEL plain_transpose(const float* x, float* y, int n) { y[I * n + ROW] = x[ROW * n + I]; }
KERNEL copy_of_rows(const float* x, float* y, int n) { y[ROW * n + I] = x[ROW * n + I]; }
KERNEL at_a_quotient(const float* x, float* y, long long n) { y[I] = x[I * 32ll / n]; }
extern "C" __global__ void hands_on_one_value(const float* x, float* y, int n) {
  __shared__ float edge[257];
  float own = x[threadIdx.x];
#pragma unroll 16
  for (int step = 0; step < n; ++step) {
    edge[threadIdx.x] = own;
    __syncthreads();
    own = 0.25f * own + edge[threadIdx.x + 1];
    __syncthreads();
  }
  y[threadIdx.x] = own;
}
