// What TVM's generated code assumes, and the few instructions that C cannot express.
// A half2 is a uint with its first value in the low bits.
typedef long int64_t;
typedef unsigned int uint;
typedef unsigned short ushort;
typedef unsigned char uchar;

__device__ __forceinline__ uint pack_half2(float first, float second) {
    uint pair;
    asm("cvt.rn.f16x2.f32 %0, %2, %1;" : "=r"(pair) : "f"(first), "f"(second));
    return pair;
}

__device__ __forceinline__ float low_half(uint pair) {
    float value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"((ushort)pair));
    return value;
}

__device__ __forceinline__ uint subtract_half2(uint a, uint b) {
    uint difference;
    asm("sub.rn.f16x2 %0, %1, %2;" : "=r"(difference) : "r"(a), "r"(b));
    return difference;
}

__device__ __forceinline__ uint multiply_half2(uint a, uint b) {
    uint product;
    asm("mul.rn.f16x2 %0, %1, %2;" : "=r"(product) : "r"(a), "r"(b));
    return product;
}

__device__ __forceinline__ uint multiply_add_half2(uint a, uint b, uint c) {
    uint result;
    asm("fma.rn.f16x2 %0, %1, %2, %3;" : "=r"(result) : "r"(a), "r"(b), "r"(c));
    return result;
}

// (value & mask) ^ bits. With two constants, the compiler would make two instructions of it.
__device__ __forceinline__ uint mask_and_flip(uint value, uint mask, uint bits) {
    uint result;
    asm("lop3.b32 %0, %1, %2, %3, 0x6A;" : "=r"(result) : "r"(value), "r"(mask), "r"(bits));
    return result;
}

// c[16, 8] += a[16, 16] @ b[16, 8], spread over a warp as threads.py describes.
__device__ __forceinline__ void mma_16x8x16(float4 *c, uint a0, uint a1, uint a2, uint a3, uint b0, uint b1) {
    asm volatile("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
                 : "+f"(c->x), "+f"(c->y), "+f"(c->z), "+f"(c->w)
                 : "r"(a0), "r"(a1), "r"(a2), "r"(a3), "r"(b0), "r"(b1));
}
