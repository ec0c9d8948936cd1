// Takes the place of nano's prelude and of CUDA's built-ins, so that g++ can compile the generated CUDA C.
#include <math.h>

#include <cstring>
#include <utility>

#include "warp.h"

#define __global__
#define __launch_bounds__(...)
#define __shared__ static  // blocks run one at a time
#define alignas(bytes) __attribute__((aligned(bytes)))  // TVM puts it where g++ does not allow it

using uint = unsigned int;
using ushort = unsigned short;
using uchar = unsigned char;

// Aligned as on the GPU, where a misaligned access faults. The alignment sanitizer checks that here.
#define VECTORS(T)                                            \
    struct alignas(8) T##2 { T x, y; };                       \
    struct alignas(16) T##4 { T x, y, z, w; };                \
    inline T##2 make_##T##2(T x, T y) { return {x, y}; }      \
    inline T##4 make_##T##4(T x, T y, T z, T w) { return {x, y, z, w}; }
VECTORS(float)
VECTORS(uint)

template <class T> T min(T a, T b) { return a != a || b < a ? b : a; }  // as on the GPU, a number beats NaN
template <class T> T max(T a, T b) { return a != a || b > a ? b : a; }
inline float rsqrtf(float x) { return 1 / sqrtf(x); }
inline float __fdividef(float a, float b) { return a / b; }
#define __expf expf

template <class T> T __shfl_xor_sync(uint, T value, int distance) {
    static_assert(sizeof(T) == 4);
    Offer offer;
    memcpy(offer.words, &value, 4);
    memcpy(&value, exchange_in_warp(offer)[threadIdx.x % 32 ^ distance].words, 4);
    return value;
}

__attribute__((always_inline)) inline float half_of(uint pair, int which) {
    return __builtin_bit_cast(_Float16, ushort(pair >> 16 * which));
}

inline uint pack_half2(float first, float second) {
    _Float16 halves[2] = {_Float16(first), _Float16(second)};
    uint pair;
    memcpy(&pair, halves, 4);
    return pair;
}

inline float low_half(uint pair) { return half_of(pair, 0); }
inline uint subtract_half2(uint a, uint b) { return pack_half2(half_of(a, 0) - half_of(b, 0), half_of(a, 1) - half_of(b, 1)); }
inline uint multiply_half2(uint a, uint b) { return pack_half2(half_of(a, 0) * half_of(b, 0), half_of(a, 1) * half_of(b, 1)); }
inline uint multiply_add_half2(uint a, uint b, uint c) {
    return pack_half2(half_of(a, 0) * half_of(b, 0) + half_of(c, 0), half_of(a, 1) * half_of(b, 1) + half_of(c, 1));
}
inline uint mask_and_flip(uint value, uint mask, uint bits) { return (value & mask) ^ bits; }

// It takes most of the time, so it alone is optimized.
// The positions are the strides that NVIDIA's CUTLASS gives for m16n8k16, into column-major matrices.
__attribute__((optimize("O3"), no_sanitize("alignment", "bounds")))
inline void mma_16x8x16(float4 *c, uint a0, uint a1, uint a2, uint a3, uint b0, uint b1) {
    const Offer *lanes = exchange_in_warp({a0, a1, a2, a3, b0, b1});
    float *sums = &c->x;
    for (int value = 0, lane = threadIdx.x % 32; value < 4; value++) {
        int in_c = lane % 4 * 32 + lane / 4 + value % 2 * 16 + value / 2 * 8, m = in_c % 16, n = in_c / 16;
        for (int k = 0; k < 16; k++) {
            int in_a = m + 16 * k, in_b = n + 8 * k;
            uint a = lanes[in_a / 32 % 4 + in_a % 8 * 4].words[in_a / 8 % 2 + in_a / 128 * 2];
            uint b = lanes[in_b / 16 % 4 + in_b % 8 * 4].words[4 + in_b / 64];
            sums[value] += half_of(a, in_a / 16 % 2) * half_of(b, in_b / 8 % 2);
        }
    }
}

// Gives the driver one signature for all kernels, and the number of pointers that each takes.
template <class... Pointers, size_t... n> void call(void (*kernel)(Pointers...), void **values, std::index_sequence<n...>) {
    kernel(static_cast<Pointers>(values[n])...);
}
template <class... Pointers> int run_or_count(void (*kernel)(Pointers...), void **values) {
    if (values) call(kernel, values, std::index_sequence_for<Pointers...>{});
    return sizeof...(Pointers);
}
#define EXPORT_KERNEL(name) extern "C" int emulated_##name(void **values) { return run_or_count(name, values); }
