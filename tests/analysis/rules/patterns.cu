// Scattered and conflicting accesses that need different fixes. MENDED applies the fix.
#include <cuda_pipeline_primitives.h>
#include <mma.h>
#define KERNEL extern "C" __global__ void
#define X (blockIdx.x * blockDim.x + threadIdx.x)
#define Y (blockIdx.y * blockDim.y + threadIdx.y)

KERNEL pairs(const float* x, float* y, int n) {
  int at = 2 * (Y * n + X);
  float2 v = MENDED ? *(const float2*)(x + at) : make_float2(x[at], x[at + 1]);
  y[at / 2] = v.x * v.y;
}
KERNEL long_runs(const float4* x, float4* y, int n) {
  for (int j = 0; j < 2; ++j) {
    int at = 2 * (Y * n + blockIdx.x * 32) + (MENDED ? 32 * j + threadIdx.x : 2 * threadIdx.x + j);
    y[at] = x[at];
  }
}
KERNEL swapped(const float* x, float* y, int n) {
  int row = blockIdx.x * 32 + (MENDED ? threadIdx.y : threadIdx.x);
  int column = blockIdx.y * 32 + (MENDED ? threadIdx.x : threadIdx.y);
  y[row * n + column] = x[row * n + column];
}
KERNEL row_sums(const float* x, float* y, int n) {
  float sum = 0;
  int thread = threadIdx.y * 32 + threadIdx.x;
  for (int k = 0; k < n; ++k) sum += MENDED ? x[(threadIdx.y * n + k) * 32 + threadIdx.x] : x[thread * n + k];
  y[thread] = sum;
}
KERNEL transposed(const float* x, float* y, int n) {
#if MENDED
  __shared__ float tile[32][33];
  tile[threadIdx.y][threadIdx.x] = x[Y * n + X];
  __syncthreads();
  y[(blockIdx.x * 32 + threadIdx.y) * n + blockIdx.y * 32 + threadIdx.x] = tile[threadIdx.x][threadIdx.y];
#else
  y[X * n + Y] = x[Y * n + X];
#endif
}
KERNEL tile_column(const float* x, float* y, int n) {
  __shared__ float tile[32][32 + MENDED];
  tile[threadIdx.y][threadIdx.x] = x[Y * n + X];
  __syncthreads();
  y[Y * n + X] = tile[threadIdx.x][threadIdx.y];
}
KERNEL tile_runs(const float4* x, float4* y, int n) {
  __shared__ float4 tile[1024];
  tile[threadIdx.y * 32 + threadIdx.x] = x[Y * n + X];
  __syncthreads();
  float4 a = tile[MENDED ? threadIdx.x : 2 * threadIdx.x];
  float4 b = tile[MENDED ? threadIdx.x + 32 : 2 * threadIdx.x + 1];
  y[Y * n + X] = make_float4(a.x + b.x, a.y + b.y, a.z + b.z, a.w + b.w);
}

#define TWO_TILES_AND_FRAGMENTS \
  using namespace nvcuda::wmma; \
  __shared__ __align__(32) float tile[2][4096]; \
  fragment<matrix_a, 16, 16, 8, precision::tf32, row_major> a; \
  fragment<matrix_b, 16, 16, 8, precision::tf32, row_major> b; \
  fragment<accumulator, 16, 16, 8, float> c; \
  fill_fragment(c, 0.f); \
  int at = 4 * (threadIdx.y * 32 + threadIdx.x)

// It waits for the next tile before it multiplies this one. With MENDED it fetches none ahead.
KERNEL two_buffers(const float* x, float* y, int n) {
  TWO_TILES_AND_FRAGMENTS;
  if (!MENDED) __pipeline_memcpy_async(tile[0] + at, x + at, 16);
#pragma unroll 1
  for (int k = 0; k < n; ++k) {
    __pipeline_memcpy_async(tile[(k + !MENDED) & 1] + at, x + (k + !MENDED) * 4096 + at, 16);
    __pipeline_commit();
    __pipeline_wait_prior(0);
    __syncthreads();
    load_matrix_sync(a, tile[k & 1], 128);
    load_matrix_sync(b, tile[k & 1] + 2048, 128);
    mma_sync(c, a, b, c);
    __syncthreads();
  }
  store_matrix_sync(y + 256 * threadIdx.y, c, 16, mem_row_major);
}
KERNEL copied_across(const float* x, float* y, int n) {
  __shared__ float tile[4][1024];
  int thread = threadIdx.y * 32 + threadIdx.x;
#if MENDED
  float4 v = ((const float4*)x)[thread];
  tile[0][thread] = v.x, tile[1][thread] = v.y, tile[2][thread] = v.z, tile[3][thread] = v.w;
#else
  for (int j = 0; j < 4; ++j) __pipeline_memcpy_async(&tile[j][thread], x + 4 * thread + j, 4);
  __pipeline_commit();
  __pipeline_wait_prior(0);
#endif
  __syncthreads();
  y[Y * n + X] = tile[n & 3][1023 - thread];
}
KERNEL restarted(const float* x, float* y, int n) {
  TWO_TILES_AND_FRAGMENTS;
  if (MENDED) __pipeline_memcpy_async(tile[0] + at, x + at, 16), __pipeline_commit();
#pragma unroll 1
  for (int k = 0; k < n; ++k) {
    if (!MENDED) __pipeline_memcpy_async(tile[0] + at, x + k * 16384 + at, 16), __pipeline_commit();
#pragma unroll
    for (int j = 0; j < 4; ++j) {
      __pipeline_wait_prior(0);
      __syncthreads();
      load_matrix_sync(a, tile[j & 1] + 1024, 128);
      load_matrix_sync(b, tile[j & 1] + 8, 128);
      mma_sync(c, a, b, c);
      store_matrix_sync(y + 256 * threadIdx.y, c, 16, mem_row_major);
      __syncthreads();
      if (MENDED || j < 3) {
        __pipeline_memcpy_async(tile[~j & 1] + at, x + k * 16384 + (j + 1) * 4096 + at, 16);
        __pipeline_commit();
      }
      load_matrix_sync(a, tile[j & 1], 128);
      load_matrix_sync(b, tile[j & 1] + 2048, 128);
      mma_sync(c, a, b, c);
    }
  }
  store_matrix_sync(y + 256 * threadIdx.y, c, 16, mem_row_major);
}
KERNEL fragments(const float* x, float* y, int n) {
  using namespace nvcuda::wmma;
  __shared__ __align__(32) float tile[16][64 + 4 * MENDED];
  fragment<matrix_a, 16, 16, 8, precision::tf32, row_major> a;
  fragment<matrix_b, 16, 16, 8, precision::tf32, col_major> b;
  fragment<accumulator, 16, 16, 8, float> c;
  fill_fragment(c, 0.f);
#pragma unroll 1
  for (int k = 0; k < n; ++k) {
    tile[threadIdx.y / 2][threadIdx.y % 2 * 32 + threadIdx.x] = x[k * 1024 + threadIdx.y * 32 + threadIdx.x];
    __syncthreads();
    load_matrix_sync(a, tile[0], 64 + 4 * MENDED);
    load_matrix_sync(b, MENDED ? tile[0] + 8 : x + k * 1024, 64 + 4 * MENDED);
    mma_sync(c, a, b, c);
    __syncthreads();
  }
  if (c.x[0] == 1.5f) y[0] = c.x[1];
}

KERNEL sampled(const float* x, float* y, int n) {
  int at = Y * n + X;
  y[at] = x[MENDED ? at : at * n];
}

// Mended, each step reads what the step before stored, so the loads must go in turn.
KERNEL chained(const float* x, float* y, int n) {
  y += threadIdx.x;
#pragma unroll
  for (int step = 0; step < 8; ++step)
    y[(step + 1) * n] = y[MENDED ? step * 64 : (step + 16) * 64] * 3 + 1;
}

KERNEL colours(const float* x, float* y, int n) {
  int at = Y * n + X;
  if (MENDED) y[at] = x[at] * x[at + n * n] * x[at + 2 * n * n];
  else y[at] = x[3 * at] * x[3 * at + 1] * x[3 * at + 2];
}

// Mended, the neighbours are whole vectors away, so that every row is aligned.
KERNEL stencil(const float* x, float* y, int n) {
  int at = Y * n + X + 4, apart = MENDED ? 4 : 1;
  y[at] = x[at - apart] + x[at] + x[at + apart];
}

// Mended, the same few lanes are neighbours.
KERNEL few_lanes(const float* x, float* y, int n) {
  int thread = threadIdx.y * 32 + threadIdx.x;
  if (MENDED ? threadIdx.x < 8 : threadIdx.x % 4 == 0) {
    float value = x[thread];
#pragma unroll
    for (int step = 0; step < 64; ++step) value = value * value + 1;
    y[thread] = value;
  }
}

KERNEL one_thread_sums(const float* x, float* y, int n) {
  float sum = 0;
  if (MENDED) for (int at = threadIdx.x; at < 16 * n; at += 32) sum += x[at];
  else if (threadIdx.x == 0) for (int at = 0; at < 16 * n; ++at) sum += x[at];
  y[Y * n + X] = sum;
}

// The compiler tests whether 32 bits would do, and gives neither division a line.
KERNEL split_index(const float* x, float* y, int n) {
  for (long long at = X; at < 1LL * n * n * n; at += 64) {
    long long row = at / n;
    y[row] = x[at - row * n];
  }
}
