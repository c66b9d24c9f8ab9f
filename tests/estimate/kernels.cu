#define KERNEL(name) extern "C" __global__ void name(const float *x, const int *at, float *y, int n)
#define THREAD (blockIdx.x * blockDim.x + threadIdx.x)

KERNEL(copy) { ((float4 *)y)[THREAD] = ((const float4 *)x)[THREAD]; }

KERNEL(strided) { y[THREAD] = x[(long)THREAD * n]; }

KERNEL(chain) {
  float sum = x[0];
#pragma unroll 32
  for (int i = 0; i < n; i++) sum = fmaf(sum, sum, 1.0f);
  y[THREAD] = sum;
}

KERNEL(exponentials) {
  float sum = x[0];
#pragma unroll 8
  for (int i = 0; i < n; i++) asm volatile("ex2.approx.ftz.f32 %0, %0;" : "+f"(sum));
  y[THREAD] = sum;
}

KERNEL(table) {
  float sum = 0;
  for (int i = 0; i < n; i++) sum += x[i % 4 * 256 + threadIdx.x];
  y[THREAD] = sum;
}

KERNEL(gather) { y[THREAD] = x[at[THREAD]]; }

KERNEL(rows) { y[THREAD] = x[at[blockIdx.x] * 256L + threadIdx.x]; }

KERNEL(ragged) {
  float sum = 0;
  for (int i = at[THREAD]; i < at[THREAD + 1]; i++) sum += x[i];
  y[THREAD] = sum;
}

KERNEL(sine) { y[THREAD] = sinf(x[THREAD]); }

KERNEL(one_address) {
  if (threadIdx.x == 0) atomicAdd(y, x[blockIdx.x]);
}

KERNEL(triangle) {
  float sum = x[0];
#pragma unroll 1
  for (int i = 0; i < blockIdx.x / 16; i++) asm volatile("ex2.approx.ftz.f32 %0, %0;" : "+f"(sum));
  y[THREAD] = sum;
}

// One tile after another, each a long chain.
KERNEL(tiles) {
  float value = x[threadIdx.x];
#pragma unroll 1
  for (int tile = 0; tile < 4; ++tile) {
#pragma unroll 1
    for (int i = 0; i < n; ++i) value = value * value + 1.0f;
    y[tile * 32 + threadIdx.x] = value;
  }
}
