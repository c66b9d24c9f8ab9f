// Hopper's warpgroup MMA, 64 by ROWS, for any multiple of 8 up to 256.
#pragma once

// The numbers of the operands that hold the sums. Six others come first.
#define SUMS_8(F) F(6, 7, 8, 9)
#define SUMS_16(F) SUMS_8(F) F##_MORE(10, 11, 12, 13)
#define SUMS_24(F) SUMS_16(F) F##_MORE(14, 15, 16, 17)
#define SUMS_32(F) SUMS_24(F) F##_MORE(18, 19, 20, 21)
#define SUMS_40(F) SUMS_32(F) F##_MORE(22, 23, 24, 25)
#define SUMS_48(F) SUMS_40(F) F##_MORE(26, 27, 28, 29)
#define SUMS_56(F) SUMS_48(F) F##_MORE(30, 31, 32, 33)
#define SUMS_64(F) SUMS_56(F) F##_MORE(34, 35, 36, 37)
#define SUMS_72(F) SUMS_64(F) F##_MORE(38, 39, 40, 41)
#define SUMS_80(F) SUMS_72(F) F##_MORE(42, 43, 44, 45)
#define SUMS_88(F) SUMS_80(F) F##_MORE(46, 47, 48, 49)
#define SUMS_96(F) SUMS_88(F) F##_MORE(50, 51, 52, 53)
#define SUMS_104(F) SUMS_96(F) F##_MORE(54, 55, 56, 57)
#define SUMS_112(F) SUMS_104(F) F##_MORE(58, 59, 60, 61)
#define SUMS_120(F) SUMS_112(F) F##_MORE(62, 63, 64, 65)
#define SUMS_128(F) SUMS_120(F) F##_MORE(66, 67, 68, 69)
#define SUMS_136(F) SUMS_128(F) F##_MORE(70, 71, 72, 73)
#define SUMS_144(F) SUMS_136(F) F##_MORE(74, 75, 76, 77)
#define SUMS_152(F) SUMS_144(F) F##_MORE(78, 79, 80, 81)
#define SUMS_160(F) SUMS_152(F) F##_MORE(82, 83, 84, 85)
#define SUMS_168(F) SUMS_160(F) F##_MORE(86, 87, 88, 89)
#define SUMS_176(F) SUMS_168(F) F##_MORE(90, 91, 92, 93)
#define SUMS_184(F) SUMS_176(F) F##_MORE(94, 95, 96, 97)
#define SUMS_192(F) SUMS_184(F) F##_MORE(98, 99, 100, 101)
#define SUMS_200(F) SUMS_192(F) F##_MORE(102, 103, 104, 105)
#define SUMS_208(F) SUMS_200(F) F##_MORE(106, 107, 108, 109)
#define SUMS_216(F) SUMS_208(F) F##_MORE(110, 111, 112, 113)
#define SUMS_224(F) SUMS_216(F) F##_MORE(114, 115, 116, 117)
#define SUMS_232(F) SUMS_224(F) F##_MORE(118, 119, 120, 121)
#define SUMS_240(F) SUMS_232(F) F##_MORE(122, 123, 124, 125)
#define SUMS_248(F) SUMS_240(F) F##_MORE(126, 127, 128, 129)
#define SUMS_256(F) SUMS_248(F) F##_MORE(130, 131, 132, 133)
#define NAME(a, b, c, d) "%" #a ", %" #b ", %" #c ", %" #d
#define NAME_MORE(...) ", " NAME(__VA_ARGS__)
#define BIND(a, b, c, d) "+f"(sums[a - 6]), "+f"(sums[b - 6]), "+f"(sums[c - 6]), "+f"(sums[d - 6])
#define BIND_MORE(...) , BIND(__VA_ARGS__)
#define PASTE(a, b) a##b
#define SUMS(rows) PASTE(SUMS_, rows)
#define QUOTE(x) #x
#define TEXT(x) QUOTE(x)

#if SIZE == 4
#define DEPTH "k8"
#define TRANSPOSED ""
#else
#define DEPTH "k16"
#define TRANSPOSED ", " TEXT(B_BY_ROW) ", 0"
#endif
#define WGMMA(left)                                                                         \
    "{ .reg .pred add; setp.ne.b32 add, %5, 0; wgmma.mma_async.sync.aligned.m64n" TEXT(ROWS) \
    DEPTH ".f32." TEXT(TYPE) "." TEXT(TYPE) " {" SUMS(ROWS)(NAME) "}, " left ", %4, add, 1, 1" \
    TRANSPOSED "; }"

using Matrix = unsigned long long;

// A tile in shared memory, with swizzled rows of 128 bytes.
__device__ inline Matrix matrix_at(unsigned address) {
    return Matrix(0x40000040) << 32 | (64 << 16 | (address & 0x3FFFF) >> 4);
}

__device__ inline void wgmma(float (&sums)[ROWS / 2], Matrix left, Matrix right, int add) {
    int unused[3] = {};
    asm volatile(WGMMA("%0")
                 : "+l"(left), "+r"(unused[0]), "+r"(unused[1]), "+r"(unused[2]), "+l"(right),
                   "+r"(add), SUMS(ROWS)(BIND));
}

__device__ inline void wgmma(float (&sums)[ROWS / 2], uint4 left, Matrix right, int add) {
    asm volatile(WGMMA("{%0, %1, %2, %3}")
                 : "+r"(left.x), "+r"(left.y), "+r"(left.z), "+r"(left.w), "+l"(right), "+r"(add),
                   SUMS(ROWS)(BIND));
}
