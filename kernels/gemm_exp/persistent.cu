// C = exp(A @ B) for Hopper, with what Triton 3.6 cannot give: a warp that only loads, blocks that
// share a tile by multicast, and a tile of any height that is a multiple of 16.
//
// It multiplies the transposes. So the columns of C are a wgmma's 64 rows, and a tf32 B that lies
// by row can come through registers. A block stays for many tiles, and loads the next one while it
// stores the last. Where tiles are few, a cluster of SPLIT blocks shares the K of one instead.
#include "wgmma.cuh"

struct alignas(64) TensorMap {
    char opaque[128];
};

constexpr int PAIR = SHARE_A || SHARE_B ? 2 : 1, CLUSTER = PAIR * SPLIT;
constexpr int TILE_K = 128 / SIZE, ACROSS = SIZE / 2;  // boxes side by side in a band of C
constexpr bool IN_REGISTERS = SIZE == 4 && B_BY_ROW;
// Each of two warpgroups has ROWS rows of the tile, and BANDS times 64 columns.
constexpr bool SIDE_BY_SIDE = ROWS == TILE_M;
constexpr int BANDS = TILE_N / (SIDE_BY_SIDE ? 128 : 64);
// Shared memory: the stages, each warpgroup's buffers for C, and the mbarriers.
constexpr int A_BYTES = TILE_M * 128, B_BYTES = TILE_N * 128, STAGE = A_BYTES + B_BYTES;
constexpr int BAND = 64 * 128, BOX = 8 * 128, BUFFER = 4 * BOX;
constexpr int OUT = STAGES * STAGE, FULL = OUT + 2 * BUFFERS * BUFFER, EMPTY = FULL + 8 * STAGES;

struct Ring {
    unsigned stage = 0, phase = 0;
    __device__ void advance() {
        if (++stage == STAGES) stage = 0, phase ^= 1;
    }
};

__device__ inline void wait(unsigned barrier, unsigned phase) {
    asm volatile(
        "{ .reg .pred done; again: mbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1;"
        "@!done bra again; }" ::"r"(barrier), "r"(phase) : "memory");
}

// One lane of the warp. Picked in any other way, it would get a loop around each copy.
__device__ inline bool elected() {
    int chosen;
    asm volatile("{ .reg .pred one; elect.sync _|one, -1; selp.b32 %0, 1, 0, one; }"
                 : "=r"(chosen));
    return chosen;
}

// Tells each block that writes to a stage that this warp has read it.
__device__ inline void release(unsigned barrier) {
    unsigned lane = threadIdx.x % 32;
    if (PAIR == 1 && lane == 0)
        asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(barrier) : "memory");
    if (PAIR == 2 && lane < 2)
        asm volatile(
            "{ .reg .b32 at; mapa.shared::cluster.u32 at, %0, %1;"
            "mbarrier.arrive.shared::cluster.b64 _, [at]; }" ::"r"(barrier), "r"(lane) : "memory");
}

__device__ inline void sync_cluster() {
    asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory");
}

// Of a tile that is shared, each block loads every other box, for both.
template <bool SHARED>
__device__ void load(const TensorMap& map, int box, unsigned to, int x, int y, unsigned barrier) {
#define COPY "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes"
    if (!SHARED)
        asm volatile(COPY " [%0], [%1, {%2, %3}], [%4];"
                     ::"r"(to), "l"(&map), "r"(x), "r"(y), "r"(barrier) : "memory");
    else if (box % 2 == blockIdx.x % 2)
        asm volatile(COPY ".multicast::cluster [%0], [%1, {%2, %3}], [%4], %5;"
                     ::"r"(to), "l"(&map), "r"(x), "r"(y), "r"(barrier), "h"(short(3)) : "memory");
}

__device__ inline void load_stage(
    const TensorMap& a, const TensorMap& b, unsigned to, int2 corner, int k, unsigned full) {
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;"
                 ::"r"(full), "n"(STAGE) : "memory");
#pragma unroll
    for (int box = 0; box < 2; box++)
        load<SHARE_A>(a, box, to + box * A_BYTES / 2, k, corner.y + box * TILE_M / 2, full);
    constexpr int BOXES = B_BY_ROW ? TILE_N / 32 : 2;
#pragma unroll
    for (int box = 0; box < BOXES; box++) {
        int2 at = !B_BY_ROW  ? int2{k, corner.x + box * TILE_N / 2}
                  : SIZE == 4 ? int2{corner.x + box * 32, k}
                              : int2{corner.x + box / 2 * 64, k + box % 2 * 32};
        load<SHARE_B>(b, box, to + A_BYTES + box * B_BYTES / BOXES, at.x, at.y, full);
    }
}

// `rows` and `columns` count tiles, or pairs of them. The turns go down the columns of `height`
// rows, so that the blocks that run together share A and B in L2.
//
// TMA is several times slower to fill a row with zeros than to copy one. So a tile that would hang
// over the edge moves back to `furthest`, and stores again some values that its neighbour stores.
__device__ inline int2 corner_of(
    unsigned turn, unsigned rows, unsigned columns, unsigned height, int2 furthest) {
    unsigned top = turn / (height * columns) * height, place = turn - top * columns;
    height = min(rows - top, height);
    int row = top + place % height, column = place / height, rank = blockIdx.x % 2;
    if (SHARE_A) column = 2 * column + rank;
    if (SHARE_B) row = 2 * row + rank;
    return {min(column * TILE_N, furthest.x), min(row * TILE_M, furthest.y)};
}

// Which of a band's 64 columns a thread has: two of them. From registers any order will do, and in
// this one a warp's reads of B meet no bank twice.
__device__ inline int column_of(int which) {
    int warp = threadIdx.x / 32 % 4, quad = threadIdx.x % 32 / 4;
    if (!IN_REGISTERS) return 16 * warp + quad + 8 * which;
    return warp / 2 * 32 + warp % 2 * 8 + quad / 4 * 4 + quad / 2 % 2 * 16 + quad % 2 * 2 + which;
}

// Where a byte of a row lies among swizzled rows of 128 bytes.
__device__ inline unsigned swizzled(int row, int byte) { return row * 128 + (byte ^ row % 8 * 16); }

__device__ inline uint4 fragment(unsigned band, int slice) {
    int n = column_of(0), k = threadIdx.x % 4;
    unsigned at = band + n / 32 * BAND / 2 + slice * BOX;
    uint4 held;
    asm volatile("ld.shared.v2.b32 {%0, %1}, [%4]; ld.shared.v2.b32 {%2, %3}, [%5];"
                 : "=r"(held.x), "=r"(held.y), "=r"(held.z), "=r"(held.w)
                 : "r"(at + swizzled(k, n % 32 * 4)), "r"(at + swizzled(k + 4, n % 32 * 4))
                 : "memory");
    return held;
}

// One stage. It returns with the last MMAs in flight, and with those of the stage before done.
__device__ inline void multiply(
    float (&sums)[BANDS][ROWS / 2], unsigned a, unsigned b, bool first, unsigned before) {
#pragma unroll
    for (int slice = 0; slice < 4; slice++) {
        uint4 held[BANDS];
#pragma unroll
        for (int band = 0; band < BANDS && IN_REGISTERS; band++)
            held[band] = fragment(b + band * BAND, slice);
        if (IN_REGISTERS || slice == 0) asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
#pragma unroll
        for (int band = 0; band < BANDS; band++) {
            Matrix right = matrix_at(a) + 2 * slice;
            Matrix left = matrix_at(b) + (band * BAND + slice * (B_BY_ROW ? 2 * BOX : 32)) / 16;
            if constexpr (IN_REGISTERS) wgmma(sums[band], held[band], right, slice || !first);
            else wgmma(sums[band], left, right, slice || !first);
        }
        if (IN_REGISTERS || slice == 3)
            asm volatile("wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 1;"
                         ::: "memory");
        if (slice == (IN_REGISTERS ? 0 : 3) && !first) release(before);
    }
}

// Eight rows of a band, into one box of 16-bit values or two of fp32.
__device__ inline void stage_rows(const float* sums, unsigned box) {
    float x[4];
#pragma unroll
    for (int i = 0; i < 4; i++) {
        x[i] = sums[i];
        asm volatile("" : "+f"(x[i]));  // keeps the read behind the wait for the MMAs
        if (EXP) asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(x[i]) : "f"(x[i] * 1.44269504f));
    }
    int lane = threadIdx.x % 32, warp = threadIdx.x / 32 % 4;
#if SIZE == 2
    asm volatile(
        "{ .reg .b32 low, high;"
        "cvt.rn." TEXT(TYPE) "x2.f32 low, %2, %1; cvt.rn." TEXT(TYPE) "x2.f32 high, %4, %3;"
        "stmatrix.sync.aligned.m8n8.x2.trans.shared.b16 [%0], {low, high}; }"
        ::"r"(box + swizzled(lane % 8, 32 * warp + lane / 8 % 2 * 16)),
        "f"(x[0]), "f"(x[1]), "f"(x[2]), "f"(x[3]) : "memory");
#else
#pragma unroll
    for (int i = 0; i < 4; i++) {
        unsigned at = warp / 2 * BOX + swizzled(lane % 4 * 2 + i % 2, column_of(i / 2) % 32 * 4);
        asm volatile("st.shared.f32 [%0], %1;" ::"r"(box + at), "f"(x[i]) : "memory");
    }
#endif
}

__device__ inline void store_box(const TensorMap& c, int x, int y, unsigned box) {
    asm volatile("cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%0, {%1, %2}], [%3];"
                 ::"l"(&c), "r"(x), "r"(y), "r"(box) : "memory");
}

// Through a ring of buffers of four boxes. Each warp stores one box of each.
__device__ inline void store(
    float (&sums)[BANDS][ROWS / 2], const TensorMap& c, int2 corner, unsigned ring, int& next) {
    constexpr int DOWN = 32 / ACROSS;
    int warp = __shfl_sync(~0u, threadIdx.x / 32, 0), box = warp % 4;
    bool leader = threadIdx.x % 32 == 0;
#pragma unroll
    for (int band = 0; band < BANDS; band++)
#pragma unroll
        for (int top = 0; top < ROWS; top += DOWN) {
            unsigned buffer = ring + next * BUFFER;
            next = (next + 1) % BUFFERS;
#pragma unroll
            for (int row = 0; row < DOWN && top + row < ROWS; row += 8)
                stage_rows(&sums[band][(top + row) / 2], buffer + row / 8 * ACROSS * BOX);
            asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
            if (leader)
                asm volatile("cp.async.bulk.wait_group.read %0;" ::"n"(BUFFERS - 2) : "memory");
            asm volatile("bar.sync %0, 128;" ::"r"(1 + warp / 4) : "memory");
            int row = top + box / ACROSS * 8, column = band * 64 + box % ACROSS * 32;
            if (leader && row < ROWS)
                store_box(c, corner.x + column, corner.y + row, buffer + box * BOX);
            if (leader) asm volatile("cp.async.bulk.commit_group;" ::: "memory");
        }
}

// Each block lays its sums where the stages were. It then adds up a share of everyone's, in pieces
// of eight rows and always in the same order, and stores that.
__device__ inline void add_up_and_store(
    float (&sums)[BANDS][ROWS / 2], const TensorMap& c, int2 corner, unsigned base) {
    constexpr int DOWN = ROWS / 8, PIECES = BANDS * DOWN, OWN = (PIECES + SPLIT - 1) / SPLIT;
    constexpr int PIECE = 256 * 16, BOXES = OWN * ACROSS;
    static_assert(SPLIT == 1 || PIECES * PIECE + 2 * BOXES * BOX <= FULL, "too large to split");
    int warp = __shfl_sync(~0u, threadIdx.x / 32, 0), rank = blockIdx.x % SPLIT;
    unsigned mine = base + threadIdx.x * 16, boxes = base + PIECES * PIECE + warp / 4 * BOXES * BOX;
    asm volatile("bar.sync 3, 256;" ::: "memory");
#pragma unroll
    for (int piece = 0; piece < PIECES; piece++) {
        float* x = &sums[piece / DOWN][piece % DOWN * 4];
        asm volatile("st.shared.v4.f32 [%0], {%1, %2, %3, %4};" ::"r"(mine + piece * PIECE),
                     "f"(x[0]), "f"(x[1]), "f"(x[2]), "f"(x[3]) : "memory");
    }
    sync_cluster();
    float totals[OWN][4] = {};
#pragma unroll
    for (int own = 0; own < OWN; own++)
#pragma unroll
        for (int other = 0; other < SPLIT; other++) {
            int piece = own * SPLIT + rank;
            float x[4] = {};
            if (own < PIECES / SPLIT || piece < PIECES)
                asm volatile("{ .reg .b32 at; mapa.shared::cluster.u32 at, %4, %5;"
                             "ld.shared::cluster.v4.f32 {%0, %1, %2, %3}, [at]; }"
                             : "=f"(x[0]), "=f"(x[1]), "=f"(x[2]), "=f"(x[3])
                             : "r"(mine + piece * PIECE), "r"(other) : "memory");
#pragma unroll
            for (int i = 0; i < 4; i++) totals[own][i] += x[i];
        }
#pragma unroll
    for (int own = 0; own < OWN; own++) stage_rows(totals[own], boxes + own * ACROSS * BOX);
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
    asm volatile("bar.sync %0, 128;" ::"r"(1 + warp / 4) : "memory");
    if (threadIdx.x % 32 == 0) {
        for (int box = warp % 4; box < BOXES; box += 4) {
            int piece = box / ACROSS * SPLIT + rank, column = piece / DOWN * 64 + box % ACROSS * 32;
            if (piece < PIECES)
                store_box(c, corner.x + column, corner.y + piece % DOWN * 8, boxes + box * BOX);
        }
        asm volatile("cp.async.bulk.commit_group;" ::: "memory");
    }
}

extern "C" __global__ void __launch_bounds__(384, 1)
#if SHARE_A || SHARE_B || SPLIT > 1
__cluster_dims__(CLUSTER)
#endif
gemm_exp(const __grid_constant__ TensorMap a, const __grid_constant__ TensorMap b,
         const __grid_constant__ TensorMap c,
         int rows, int columns, int height, int steps, int M, int N) {
    extern __shared__ __align__(1024) char memory[];
    unsigned base = __cvta_generic_to_shared(memory);
    int warp = __shfl_sync(~0u, threadIdx.x / 32, 0), group = warp / 4;
    if (threadIdx.x == 0) {
#pragma unroll
        for (int stage = 0; stage < STAGES; stage++)
            asm volatile("mbarrier.init.shared::cta.b64 [%0], 1;"
                         "mbarrier.init.shared::cta.b64 [%1], %2;" ::"r"(base + FULL + 8 * stage),
                         "r"(base + EMPTY + 8 * stage), "n"(8 * PAIR));
        asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
    }
    if (threadIdx.x == 256)
        asm volatile("prefetch.tensormap [%0]; prefetch.tensormap [%1]; prefetch.tensormap [%2];"
                     ::"l"(&a), "l"(&b), "l"(&c));
    if (PAIR == 1) __syncthreads();
    else sync_cluster();

    int part = blockIdx.x % SPLIT, start = part * steps / SPLIT, end = (part + 1) * steps / SPLIT;
    int first = blockIdx.x / CLUSTER, turns = SPLIT > 1 ? first + 1 : rows * columns;
    int2 furthest = {max(N - TILE_N, 0), max(M - TILE_M, 0)};
    Ring ring;
    if (group == 2) {
        asm volatile("setmaxnreg.dec.sync.aligned.u32 40;");
        if (warp == 8 && elected())
            for (int turn = first; turn < turns; turn += SPLIT > 1 ? 1 : gridDim.x / PAIR) {
                int2 corner = corner_of(turn, rows, columns, height, furthest);
#pragma unroll 1
                for (int step = start; step < end; step++, ring.advance()) {
                    wait(base + EMPTY + 8 * ring.stage, ring.phase ^ 1);
                    unsigned full = base + FULL + 8 * ring.stage;
                    load_stage(a, b, base + ring.stage * STAGE, corner, step * TILE_K, full);
                }
            }
        __syncwarp();
        if (SPLIT > 1) sync_cluster();
    } else {
        asm volatile("setmaxnreg.inc.sync.aligned.u32 232;");
        int down = SIDE_BY_SIDE ? 0 : group * ROWS, across = SIDE_BY_SIDE ? group * BANDS * 64 : 0;
        int buffer = 0;
        for (int turn = first; turn < turns; turn += SPLIT > 1 ? 1 : gridDim.x / PAIR) {
            int2 corner = corner_of(turn, rows, columns, height, furthest);
            float sums[BANDS][ROWS / 2];
            unsigned last = 0;
            int step = start;
#pragma unroll 1
            do {  // if the loop might not run at all, ptxas would wait for each MMA
                unsigned stage = base + ring.stage * STAGE;
                wait(base + FULL + 8 * ring.stage, ring.phase);
                unsigned of_a = stage + down * 128, of_b = stage + A_BYTES + across * 128;
                multiply(sums, of_a, of_b, step == start, last);
                last = base + EMPTY + 8 * ring.stage;
                ring.advance();
            } while (++step < end);
            asm volatile("wgmma.wait_group.sync.aligned 0;" ::: "memory");
            release(last);
            corner = {corner.x + across, corner.y + down};
            if (SPLIT > 1) add_up_and_store(sums, c, corner, base);
            else store(sums, c, corner, base + OUT + group * BUFFERS * BUFFER, buffer);
        }
        asm volatile("cp.async.bulk.wait_group.read 0;" ::: "memory");
    }
    if (CLUSTER > 1) sync_cluster();  // the others may still use this block's shared memory
}
