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

// c[16, 8] += a[16, 16] @ b[16, 8], spread over a warp as threads.py describes.
__device__ __forceinline__ void mma_16x8x16(float4 *c, uint a0, uint a1, uint a2, uint a3, uint b0, uint b1) {
    asm volatile("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
                 : "+f"(c->x), "+f"(c->y), "+f"(c->z), "+f"(c->w)
                 : "r"(a0), "r"(a1), "r"(a2), "r"(a3), "r"(b0), "r"(b1));
}

extern "C" __global__ void __launch_bounds__(128) lookup_0(int* __restrict__ rows, int* __restrict__ ids, uchar* __restrict__ table, float* __restrict__ out);
extern "C" __global__ void __launch_bounds__(64) angles_1(int* __restrict__ rows, int* __restrict__ positions, float* __restrict__ frequencies, float* __restrict__ out);
extern "C" __global__ void __launch_bounds__(256) normalize_2(int* __restrict__ rows, float* __restrict__ x, float* __restrict__ weight, uint* __restrict__ out);
extern "C" __global__ void __launch_bounds__(256, 3) linear_3(int* __restrict__ rows, uchar* __restrict__ matrix, uint* __restrict__ x, float* __restrict__ out);
extern "C" __global__ void __launch_bounds__(128) linear_4(int* __restrict__ rows, uchar* __restrict__ matrix, uint* __restrict__ x, float* __restrict__ out);
extern "C" __global__ void __launch_bounds__(128) linear_5(int* __restrict__ rows, uchar* __restrict__ matrix, uint* __restrict__ x, float* __restrict__ out);
extern "C" __global__ void __launch_bounds__(128) storekv_6(int* __restrict__ rows, float* __restrict__ qkv, float* __restrict__ angles);
extern "C" __global__ void __launch_bounds__(32) storekv_7(int* __restrict__ rows, float* __restrict__ qkv, int* __restrict__ slots, float* __restrict__ cache);
extern "C" __global__ void __launch_bounds__(32) attend_8(int* __restrict__ rows, int* __restrict__ visible, float* __restrict__ qkv, int* __restrict__ tables, int* __restrict__ table_starts, uint* __restrict__ cache, float* __restrict__ partials);
extern "C" __global__ void __launch_bounds__(128) attend_9(int* __restrict__ rows, int* __restrict__ visible, float* __restrict__ partials, float* __restrict__ out, float* __restrict__ normalizers);
extern "C" __global__ void __launch_bounds__(128) attend_10(int* __restrict__ rows, int* __restrict__ table_starts, int* __restrict__ visible, float* __restrict__ qkv, int* __restrict__ tables, uint* __restrict__ cache, float* __restrict__ out, float* __restrict__ normalizers);
extern "C" __global__ void __launch_bounds__(128) weigh_11(int* __restrict__ rows, int* __restrict__ entries, float* __restrict__ qkv, uchar* __restrict__ cache, int* __restrict__ visible, float* __restrict__ normalizers, float* __restrict__ out);
extern "C" __global__ void __launch_bounds__(128) prepare_12(int* __restrict__ rows, float* __restrict__ x, uint* __restrict__ out);
extern "C" __global__ void __launch_bounds__(256, 3) linear_13(int* __restrict__ rows, uchar* __restrict__ matrix, uint* __restrict__ x, float* __restrict__ out);
extern "C" __global__ void __launch_bounds__(128) linear_14(int* __restrict__ rows, uchar* __restrict__ matrix, uint* __restrict__ x, float* __restrict__ out);
extern "C" __global__ void __launch_bounds__(128) linear_15(int* __restrict__ rows, uchar* __restrict__ matrix, uint* __restrict__ x, float* __restrict__ out);
extern "C" __global__ void __launch_bounds__(256, 3) expand_16(int* __restrict__ rows, uchar* __restrict__ matrix, uint* __restrict__ x, uint* __restrict__ out);
extern "C" __global__ void __launch_bounds__(128) expand_17(int* __restrict__ rows, uchar* __restrict__ matrix, uint* __restrict__ x, uint* __restrict__ out);
extern "C" __global__ void __launch_bounds__(128) expand_18(int* __restrict__ rows, uchar* __restrict__ matrix, uint* __restrict__ x, uint* __restrict__ out);
extern "C" __global__ void __launch_bounds__(256) normalize_19(int* __restrict__ rows, int* __restrict__ selected, float* __restrict__ x, float* __restrict__ weight, uint* __restrict__ out);
extern "C" __global__ void __launch_bounds__(256, 3) linear_20(int* __restrict__ rows, uchar* __restrict__ matrix, uint* __restrict__ x, float* __restrict__ out);
extern "C" __global__ void __launch_bounds__(128) linear_21(int* __restrict__ rows, uchar* __restrict__ matrix, uint* __restrict__ x, float* __restrict__ out);
extern "C" __global__ void __launch_bounds__(128) linear_22(int* __restrict__ rows, uchar* __restrict__ matrix, uint* __restrict__ x, float* __restrict__ out);
extern "C" __global__ void __launch_bounds__(512) argmax_23(int* __restrict__ rows, uint* __restrict__ allowed, float* __restrict__ logits, int* __restrict__ choices);
extern "C" __global__ void __launch_bounds__(128) loadkv_24(int* __restrict__ rows, int* __restrict__ sources, uchar* __restrict__ cache, float* __restrict__ qkv);
extern "C" __global__ void __launch_bounds__(128) lookup_0(int* __restrict__ rows, int* __restrict__ ids, uchar* __restrict__ table, float* __restrict__ out) {
  int v2 = rows[(int64_t)0];
  int64_t v3 = ((int64_t)v2);
  int64_t v4 = ((int64_t)((int)blockIdx.x));
  int64_t v5 = ((int64_t)((int)blockIdx.y));
  int64_t v6 = ((int64_t)((int)threadIdx.x));
  int64_t v7 = (v6 / (int64_t)32);
  int64_t v8 = (v6 % (int64_t)32);
  int64_t v9 = (v8 / (int64_t)4);
  int64_t v10 = (v8 % (int64_t)4);
  int64_t v11 = ((v4 * (int64_t)128) + v6);
  if ((v5 < v3) && (v11 < (int64_t)64)) {
    int v13 = ids[v5];
    if (v13 >= 0) {
      uchar v15 = table[((((((int64_t)v13) / (int64_t)32) * (int64_t)2176) + ((v11 / (int64_t)32) * (int64_t)1088)) + ((((int64_t)64 + (((v11 % (int64_t)32) / (int64_t)4) * (int64_t)128)) + ((int64_t)4 * (((int64_t)v13) % (int64_t)32))) + ((v11 % (int64_t)32) & (int64_t)3)))];
      ushort v17 = ((ushort*)table)[(((((((int64_t)v13) / (int64_t)32) * (int64_t)2176) + ((v11 / (int64_t)32) * (int64_t)1088)) >> (int64_t)1) + (((int64_t)v13) % (int64_t)32))];
      float v18 = low_half(((uint)v17));
      out[((v5 * (int64_t)64) + v11)] = (((float)((((int)v15) ^ 128) - 128)) * v18);
    }
  }
}

extern "C" __global__ void __launch_bounds__(64) angles_1(int* __restrict__ rows, int* __restrict__ positions, float* __restrict__ frequencies, float* __restrict__ out) {
  int v2 = rows[(int64_t)0];
  int64_t v3 = ((int64_t)v2);
  int64_t v4 = ((int64_t)((int)blockIdx.x));
  int64_t v5 = ((int64_t)((int)blockIdx.y));
  int64_t v6 = ((int64_t)((int)threadIdx.x));
  int64_t v7 = (v6 / (int64_t)32);
  int64_t v8 = (v6 % (int64_t)32);
  int64_t v9 = (v8 / (int64_t)4);
  int64_t v10 = (v8 % (int64_t)4);
  int64_t v11 = ((v4 * (int64_t)64) + v6);
  if ((v5 < v3) && (v11 < (int64_t)8)) {
    int v13 = positions[v5];
    float v15 = frequencies[v11];
    float v16 = (((float)v13) * v15);
    float v17 = ((v15 > 0x0p+0f/*0.000000e+00*/) ? 0x1p+0f/*1.000000e+00*/ : 0x1p+0f/*1.000000e+00*/);
    float v18 = cosf(v16);
    out[(((v5 * (int64_t)2) * (int64_t)8) + v11)] = (v18 * v17);
    float v20 = sinf(v16);
    out[(((v5 * (int64_t)2) * (int64_t)8) + ((int64_t)8 + v11))] = (v20 * v17);
  }
}

extern "C" __global__ void __launch_bounds__(256) normalize_2(int* __restrict__ rows, float* __restrict__ x, float* __restrict__ weight, uint* __restrict__ out) {
  alignas(64) float r11_ptr[1];
  __shared__ alignas(64) float array22_ptr[8];
  int v2 = rows[(int64_t)0];
  int64_t v3 = ((int64_t)v2);
  int64_t v4 = ((int64_t)((int)blockIdx.x));
  int64_t v5 = ((int64_t)((int)blockIdx.y));
  int64_t v6 = ((int64_t)((int)threadIdx.x));
  int64_t v7 = (v6 / (int64_t)32);
  int64_t v8 = (v6 % (int64_t)32);
  int64_t v9 = (v8 / (int64_t)4);
  int64_t v10 = (v8 % (int64_t)4);
  if (v5 < v3) {
    r11_ptr[0] = 0x0p+0f/*0.000000e+00*/;
    for (int64_t i12 = (int64_t)0; i12 < (int64_t)1; ++i12) {
      int64_t v13 = ((i12 * (int64_t)256) + v6);
      if (v13 < (int64_t)16) {
        float4 v15 = *(float4*)(x + ((v5 * (int64_t)64) + ((int64_t)4 * v13)));
        float v16 = (v15).x;
        float v17 = (v15).y;
        float v18 = (v15).z;
        float v19 = (v15).w;
        float v20 = r11_ptr[0];
        r11_ptr[0] = ((((v20 + (v16 * v16)) + (v17 * v17)) + (v18 * v18)) + (v19 * v19));
      }
    }
    float v21 = r11_ptr[0];
    float v23 = v21;
    float v24 = __shfl_xor_sync((uint)4294967295, v23, 16);
    float v25 = (v23 + v24);
    float v26 = __shfl_xor_sync((uint)4294967295, v25, 8);
    float v27 = (v25 + v26);
    float v28 = __shfl_xor_sync((uint)4294967295, v27, 4);
    float v29 = (v27 + v28);
    float v30 = __shfl_xor_sync((uint)4294967295, v29, 2);
    float v31 = (v29 + v30);
    float v32 = __shfl_xor_sync((uint)4294967295, v31, 1);
    float v33 = (v31 + v32);
    if (v8 == (int64_t)0) {
      array22_ptr[v7] = v33;
    }
    __syncthreads();
    float v34 = array22_ptr[(v8 % (int64_t)8)];
    float v35 = v34;
    float v36 = __shfl_xor_sync((uint)4294967295, v35, 4);
    float v37 = (v35 + v36);
    float v38 = __shfl_xor_sync((uint)4294967295, v37, 2);
    float v39 = (v37 + v38);
    float v40 = __shfl_xor_sync((uint)4294967295, v39, 1);
    float v41 = (v39 + v40);
    float v42 = rsqrtf(((v41 / 0x1p+6f/*6.400000e+01*/) + 0x1.0c6f7a0b5ed8dp-20f/*1.000000e-06*/));
    for (int64_t i43 = (int64_t)0; i43 < (int64_t)1; ++i43) {
      int64_t v44 = ((i43 * (int64_t)256) + v6);
      if (v44 < (int64_t)16) {
        float4 v46 = *(float4*)(weight + ((int64_t)4 * v44));
        float4 v47 = *(float4*)(x + ((v5 * (int64_t)64) + ((int64_t)4 * v44)));
        float v48 = (v47).x;
        float v49 = (v47).y;
        float v50 = (v47).z;
        float v51 = (v47).w;
        float v52 = ((v48 * v42) * (v46).x);
        float v53 = ((v49 * v42) * (v46).y);
        float v54 = ((v50 * v42) * (v46).z);
        float v55 = ((v51 * v42) * (v46).w);
        uint v56 = pack_half2(min(max(v52, -0x1.ffcp+15f/*-6.550400e+04*/), 0x1.ffcp+15f/*6.550400e+04*/), min(max(v54, -0x1.ffcp+15f/*-6.550400e+04*/), 0x1.ffcp+15f/*6.550400e+04*/));
        uint v57 = pack_half2(min(max(v53, -0x1.ffcp+15f/*-6.550400e+04*/), 0x1.ffcp+15f/*6.550400e+04*/), min(max(v55, -0x1.ffcp+15f/*-6.550400e+04*/), 0x1.ffcp+15f/*6.550400e+04*/));
        *(uint2*)(out + (((((v5 / (int64_t)8) * (int64_t)2) + (((int64_t)4 * v44) / (int64_t)32)) * (int64_t)128) + ((((v5 % (int64_t)8) * (int64_t)32) + (((int64_t)4 * v44) % (int64_t)32)) >> (int64_t)1))) = make_uint2(v56, v57);
      }
    }
  }
}

extern "C" __global__ void __launch_bounds__(256, 3) linear_3(int* __restrict__ rows, uchar* __restrict__ matrix, uint* __restrict__ x, float* __restrict__ out) {
  alignas(64) float4 r15_ptr[1];
  alignas(64) float4 r16_ptr[1];
  __shared__ alignas(64) float array114_ptr[1792];
  int v2 = rows[(int64_t)0];
  int64_t v3 = ((int64_t)v2);
  int64_t v4 = ((int64_t)((int)blockIdx.x));
  int64_t v5 = ((int64_t)((int)blockIdx.y));
  int64_t v6 = ((int64_t)((int)threadIdx.x));
  int64_t v7 = (v6 / (int64_t)32);
  int64_t v8 = (v6 % (int64_t)32);
  int64_t v9 = (v8 / (int64_t)4);
  int64_t v10 = (v8 % (int64_t)4);
  int64_t v11 = (v7 / (int64_t)8);
  int64_t v12 = (v7 % (int64_t)8);
  int64_t v13 = (v4 + v11);
  int64_t v14 = (v5 * (int64_t)8);
  if ((v14 < v3) && (v13 < (int64_t)4)) {
    r15_ptr[0] = make_float4(0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/);
    r16_ptr[0] = make_float4(0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/);
    int64_t v17 = ((v3 - (int64_t)1) / (int64_t)8);
    int64_t v18 = min(v5, v17);
    for (int64_t i19 = (int64_t)0; i19 < (int64_t)1; ++i19) {
      int64_t v20 = (((i19 * (int64_t)2) * (int64_t)8) + v12);
      int64_t v21 = ((((i19 * (int64_t)2) + (int64_t)1) * (int64_t)8) + v12);
      int64_t v22 = min(v20, (int64_t)1);
      int64_t v23 = min(v21, (int64_t)1);
      uint2 v25 = *(uint2*)(((uint*)matrix) + ((((v13 * (int64_t)2176) + (v22 * (int64_t)1088)) >> (int64_t)2) + ((int64_t)2 * v9)));
      uint4 v26 = *(uint4*)(((uint*)matrix) + ((((v13 * (int64_t)2176) + (v22 * (int64_t)1088)) >> (int64_t)2) + (((int64_t)16 + ((v10 * (int64_t)2) * (int64_t)32)) + ((int64_t)4 * v9))));
      uint4 v27 = *(uint4*)(((uint*)matrix) + (((((v13 * (int64_t)2176) + (v22 * (int64_t)1088)) >> (int64_t)2) + (((int64_t)16 + ((v10 * (int64_t)2) * (int64_t)32)) + ((int64_t)4 * v9))) + (int64_t)32));
      uint2 v28 = *(uint2*)(((uint*)matrix) + ((((v13 * (int64_t)2176) + (v23 * (int64_t)1088)) >> (int64_t)2) + ((int64_t)2 * v9)));
      uint4 v29 = *(uint4*)(((uint*)matrix) + ((((v13 * (int64_t)2176) + (v23 * (int64_t)1088)) >> (int64_t)2) + (((int64_t)16 + ((v10 * (int64_t)2) * (int64_t)32)) + ((int64_t)4 * v9))));
      uint4 v30 = *(uint4*)(((uint*)matrix) + (((((v13 * (int64_t)2176) + (v23 * (int64_t)1088)) >> (int64_t)2) + (((int64_t)16 + ((v10 * (int64_t)2) * (int64_t)32)) + ((int64_t)4 * v9))) + (int64_t)32));
      uint v31 = ((((v25).x >> (uint)0) & (uint)65535) * (uint)65537);
      uint v32 = subtract_half2(((((v26).x >> (uint)0) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v33 = multiply_half2(v32, v31);
      uint v34 = subtract_half2(((((v26).x >> (uint)8) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v35 = multiply_half2(v34, v31);
      uint v36 = subtract_half2(((((v27).x >> (uint)0) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v37 = multiply_half2(v36, v31);
      uint v38 = subtract_half2(((((v27).x >> (uint)8) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v39 = multiply_half2(v38, v31);
      uint v40 = ((((v25).x >> (uint)16) & (uint)65535) * (uint)65537);
      uint v41 = subtract_half2(((((v26).y >> (uint)0) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v42 = multiply_half2(v41, v40);
      uint v43 = subtract_half2(((((v26).y >> (uint)8) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v44 = multiply_half2(v43, v40);
      uint v45 = subtract_half2(((((v27).y >> (uint)0) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v46 = multiply_half2(v45, v40);
      uint v47 = subtract_half2(((((v27).y >> (uint)8) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v48 = multiply_half2(v47, v40);
      uint v49 = ((((v25).y >> (uint)0) & (uint)65535) * (uint)65537);
      uint v50 = subtract_half2(((((v26).z >> (uint)0) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v51 = multiply_half2(v50, v49);
      uint v52 = subtract_half2(((((v26).z >> (uint)8) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v53 = multiply_half2(v52, v49);
      uint v54 = subtract_half2(((((v27).z >> (uint)0) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v55 = multiply_half2(v54, v49);
      uint v56 = subtract_half2(((((v27).z >> (uint)8) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v57 = multiply_half2(v56, v49);
      uint v58 = ((((v25).y >> (uint)16) & (uint)65535) * (uint)65537);
      uint v59 = subtract_half2(((((v26).w >> (uint)0) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v60 = multiply_half2(v59, v58);
      uint v61 = subtract_half2(((((v26).w >> (uint)8) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v62 = multiply_half2(v61, v58);
      uint v63 = subtract_half2(((((v27).w >> (uint)0) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v64 = multiply_half2(v63, v58);
      uint v65 = subtract_half2(((((v27).w >> (uint)8) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v66 = multiply_half2(v65, v58);
      uint4 v68 = *(uint4*)(x + ((((v18 * (int64_t)2) + v22) * (int64_t)128) + ((int64_t)4 * v8)));
      uint v69 = ((v20 < (int64_t)2) ? (v68).x : (uint)0);
      uint v70 = ((v20 < (int64_t)2) ? (v68).y : (uint)0);
      uint v71 = ((v20 < (int64_t)2) ? (v68).z : (uint)0);
      uint v72 = ((v20 < (int64_t)2) ? (v68).w : (uint)0);
      mma_16x8x16((&(r15_ptr[0])), v33, v42, v35, v44, v69, v70);
      mma_16x8x16((&(r15_ptr[0])), v37, v46, v39, v48, v71, v72);
      mma_16x8x16((&(r16_ptr[0])), v51, v60, v53, v62, v69, v70);
      mma_16x8x16((&(r16_ptr[0])), v55, v64, v57, v66, v71, v72);
      uint v73 = ((((v28).x >> (uint)0) & (uint)65535) * (uint)65537);
      uint v74 = subtract_half2(((((v29).x >> (uint)0) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v75 = multiply_half2(v74, v73);
      uint v76 = subtract_half2(((((v29).x >> (uint)8) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v77 = multiply_half2(v76, v73);
      uint v78 = subtract_half2(((((v30).x >> (uint)0) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v79 = multiply_half2(v78, v73);
      uint v80 = subtract_half2(((((v30).x >> (uint)8) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v81 = multiply_half2(v80, v73);
      uint v82 = ((((v28).x >> (uint)16) & (uint)65535) * (uint)65537);
      uint v83 = subtract_half2(((((v29).y >> (uint)0) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v84 = multiply_half2(v83, v82);
      uint v85 = subtract_half2(((((v29).y >> (uint)8) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v86 = multiply_half2(v85, v82);
      uint v87 = subtract_half2(((((v30).y >> (uint)0) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v88 = multiply_half2(v87, v82);
      uint v89 = subtract_half2(((((v30).y >> (uint)8) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v90 = multiply_half2(v89, v82);
      uint v91 = ((((v28).y >> (uint)0) & (uint)65535) * (uint)65537);
      uint v92 = subtract_half2(((((v29).z >> (uint)0) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v93 = multiply_half2(v92, v91);
      uint v94 = subtract_half2(((((v29).z >> (uint)8) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v95 = multiply_half2(v94, v91);
      uint v96 = subtract_half2(((((v30).z >> (uint)0) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v97 = multiply_half2(v96, v91);
      uint v98 = subtract_half2(((((v30).z >> (uint)8) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v99 = multiply_half2(v98, v91);
      uint v100 = ((((v28).y >> (uint)16) & (uint)65535) * (uint)65537);
      uint v101 = subtract_half2(((((v29).w >> (uint)0) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v102 = multiply_half2(v101, v100);
      uint v103 = subtract_half2(((((v29).w >> (uint)8) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v104 = multiply_half2(v103, v100);
      uint v105 = subtract_half2(((((v30).w >> (uint)0) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v106 = multiply_half2(v105, v100);
      uint v107 = subtract_half2(((((v30).w >> (uint)8) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v108 = multiply_half2(v107, v100);
      uint4 v109 = *(uint4*)(x + ((((v18 * (int64_t)2) + v23) * (int64_t)128) + ((int64_t)4 * v8)));
      uint v110 = ((v21 < (int64_t)2) ? (v109).x : (uint)0);
      uint v111 = ((v21 < (int64_t)2) ? (v109).y : (uint)0);
      uint v112 = ((v21 < (int64_t)2) ? (v109).z : (uint)0);
      uint v113 = ((v21 < (int64_t)2) ? (v109).w : (uint)0);
      mma_16x8x16((&(r15_ptr[0])), v75, v84, v77, v86, v110, v111);
      mma_16x8x16((&(r15_ptr[0])), v79, v88, v81, v90, v112, v113);
      mma_16x8x16((&(r16_ptr[0])), v93, v102, v95, v104, v110, v111);
      mma_16x8x16((&(r16_ptr[0])), v97, v106, v99, v108, v112, v113);
    }
    if (v7 > (int64_t)0) {
      float4 v115 = r15_ptr[0];
      *(float4*)(array114_ptr + (((((v7 - (int64_t)1) * (int64_t)2) * (int64_t)32) + v8) * (int64_t)4)) = v115;
      float4 v116 = r16_ptr[0];
      *(float4*)(array114_ptr + ((((((v7 - (int64_t)1) * (int64_t)2) + (int64_t)1) * (int64_t)32) + v8) * (int64_t)4)) = v116;
    }
    __syncthreads();
    if (v7 == (int64_t)0) {
      for (int64_t i117 = (int64_t)0; i117 < (int64_t)7; ++i117) {
        float4 v118 = r15_ptr[0];
        float4 v119 = *(float4*)(array114_ptr + ((((i117 * (int64_t)2) * (int64_t)32) + v8) * (int64_t)4));
        float4 __1;
          __1.x = (v118.x+v119.x);
          __1.y = (v118.y+v119.y);
          __1.z = (v118.z+v119.z);
          __1.w = (v118.w+v119.w);
        r15_ptr[0] = __1;
        float4 v120 = r16_ptr[0];
        float4 v121 = *(float4*)(array114_ptr + (((((i117 * (int64_t)2) + (int64_t)1) * (int64_t)32) + v8) * (int64_t)4));
        float4 __2;
          __2.x = (v120.x+v121.x);
          __2.y = (v120.y+v121.y);
          __2.z = (v120.z+v121.z);
          __2.w = (v120.w+v121.w);
        r16_ptr[0] = __2;
      }
    }
    int64_t v122 = (v14 + ((int64_t)2 * v10));
    if ((v122 < v3) && (v12 == (int64_t)0)) {
      float4 v123 = r15_ptr[0];
      float4 v124 = r16_ptr[0];
      float4 v125 = make_float4((v123).x, (v123).z, (v124).x, (v124).z);
      float4 v126 = make_float4((v125).x, (v125).y, (v125).z, (v125).w);
      *(float4*)(out + ((v122 * (int64_t)128) + ((v13 * (int64_t)32) + ((int64_t)4 * v9)))) = v126;
    }
    int64_t v128 = ((v14 + ((int64_t)2 * v10)) + (int64_t)1);
    if ((v128 < v3) && (v12 == (int64_t)0)) {
      float4 v129 = r15_ptr[0];
      float4 v130 = r16_ptr[0];
      float4 v131 = make_float4((v129).y, (v129).w, (v130).y, (v130).w);
      float4 v132 = make_float4((v131).x, (v131).y, (v131).z, (v131).w);
      *(float4*)(out + ((v128 * (int64_t)128) + ((v13 * (int64_t)32) + ((int64_t)4 * v9)))) = v132;
    }
  }
}

extern "C" __global__ void __launch_bounds__(128) linear_4(int* __restrict__ rows, uchar* __restrict__ matrix, uint* __restrict__ x, float* __restrict__ out) {
  alignas(64) float4 r15_ptr[1];
  alignas(64) float4 r16_ptr[1];
  alignas(64) float4 r17_ptr[1];
  alignas(64) float4 r18_ptr[1];
  alignas(64) float4 r19_ptr[1];
  alignas(64) float4 r20_ptr[1];
  alignas(64) float4 r21_ptr[1];
  alignas(64) float4 r22_ptr[1];
  __shared__ alignas(64) float array92_ptr[3072];
  int v2 = rows[(int64_t)0];
  int64_t v3 = ((int64_t)v2);
  int64_t v4 = ((int64_t)((int)blockIdx.x));
  int64_t v5 = ((int64_t)((int)blockIdx.y));
  int64_t v6 = ((int64_t)((int)threadIdx.x));
  int64_t v7 = (v6 / (int64_t)32);
  int64_t v8 = (v6 % (int64_t)32);
  int64_t v9 = (v8 / (int64_t)4);
  int64_t v10 = (v8 % (int64_t)4);
  int64_t v11 = (v7 / (int64_t)4);
  int64_t v12 = (v7 % (int64_t)4);
  int64_t v13 = (v4 + v11);
  int64_t v14 = (v5 * (int64_t)32);
  if ((v14 < v3) && (v13 < (int64_t)4)) {
    r15_ptr[0] = make_float4(0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/);
    r16_ptr[0] = make_float4(0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/);
    r17_ptr[0] = make_float4(0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/);
    r18_ptr[0] = make_float4(0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/);
    r19_ptr[0] = make_float4(0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/);
    r20_ptr[0] = make_float4(0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/);
    r21_ptr[0] = make_float4(0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/);
    r22_ptr[0] = make_float4(0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/);
    int64_t v23 = ((v3 - (int64_t)1) / (int64_t)8);
    int64_t v24 = min((v5 * (int64_t)4), v23);
    int64_t v25 = min(((v5 * (int64_t)4) + (int64_t)1), v23);
    int64_t v26 = min(((v5 * (int64_t)4) + (int64_t)2), v23);
    int64_t v27 = min(((v5 * (int64_t)4) + (int64_t)3), v23);
    for (int64_t i28 = (int64_t)0; i28 < (int64_t)1; ++i28) {
      int64_t v29 = ((i28 * (int64_t)4) + v12);
      int64_t v30 = min(v29, (int64_t)1);
      uint2 v32 = *(uint2*)(((uint*)matrix) + ((((v13 * (int64_t)2176) + (v30 * (int64_t)1088)) >> (int64_t)2) + ((int64_t)2 * v9)));
      uint4 v33 = *(uint4*)(((uint*)matrix) + ((((v13 * (int64_t)2176) + (v30 * (int64_t)1088)) >> (int64_t)2) + (((int64_t)16 + ((v10 * (int64_t)2) * (int64_t)32)) + ((int64_t)4 * v9))));
      uint4 v34 = *(uint4*)(((uint*)matrix) + (((((v13 * (int64_t)2176) + (v30 * (int64_t)1088)) >> (int64_t)2) + (((int64_t)16 + ((v10 * (int64_t)2) * (int64_t)32)) + ((int64_t)4 * v9))) + (int64_t)32));
      uint v35 = ((((v32).x >> (uint)0) & (uint)65535) * (uint)65537);
      uint v36 = subtract_half2(((((v33).x >> (uint)0) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v37 = multiply_half2(v36, v35);
      uint v38 = subtract_half2(((((v33).x >> (uint)8) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v39 = multiply_half2(v38, v35);
      uint v40 = subtract_half2(((((v34).x >> (uint)0) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v41 = multiply_half2(v40, v35);
      uint v42 = subtract_half2(((((v34).x >> (uint)8) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v43 = multiply_half2(v42, v35);
      uint v44 = ((((v32).x >> (uint)16) & (uint)65535) * (uint)65537);
      uint v45 = subtract_half2(((((v33).y >> (uint)0) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v46 = multiply_half2(v45, v44);
      uint v47 = subtract_half2(((((v33).y >> (uint)8) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v48 = multiply_half2(v47, v44);
      uint v49 = subtract_half2(((((v34).y >> (uint)0) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v50 = multiply_half2(v49, v44);
      uint v51 = subtract_half2(((((v34).y >> (uint)8) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v52 = multiply_half2(v51, v44);
      uint v53 = ((((v32).y >> (uint)0) & (uint)65535) * (uint)65537);
      uint v54 = subtract_half2(((((v33).z >> (uint)0) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v55 = multiply_half2(v54, v53);
      uint v56 = subtract_half2(((((v33).z >> (uint)8) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v57 = multiply_half2(v56, v53);
      uint v58 = subtract_half2(((((v34).z >> (uint)0) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v59 = multiply_half2(v58, v53);
      uint v60 = subtract_half2(((((v34).z >> (uint)8) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v61 = multiply_half2(v60, v53);
      uint v62 = ((((v32).y >> (uint)16) & (uint)65535) * (uint)65537);
      uint v63 = subtract_half2(((((v33).w >> (uint)0) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v64 = multiply_half2(v63, v62);
      uint v65 = subtract_half2(((((v33).w >> (uint)8) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v66 = multiply_half2(v65, v62);
      uint v67 = subtract_half2(((((v34).w >> (uint)0) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v68 = multiply_half2(v67, v62);
      uint v69 = subtract_half2(((((v34).w >> (uint)8) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v70 = multiply_half2(v69, v62);
      uint4 v72 = *(uint4*)(x + ((((v24 * (int64_t)2) + v30) * (int64_t)128) + ((int64_t)4 * v8)));
      uint v73 = ((v29 < (int64_t)2) ? (v72).x : (uint)0);
      uint v74 = ((v29 < (int64_t)2) ? (v72).y : (uint)0);
      uint v75 = ((v29 < (int64_t)2) ? (v72).z : (uint)0);
      uint v76 = ((v29 < (int64_t)2) ? (v72).w : (uint)0);
      mma_16x8x16((&(r15_ptr[0])), v37, v46, v39, v48, v73, v74);
      mma_16x8x16((&(r15_ptr[0])), v41, v50, v43, v52, v75, v76);
      mma_16x8x16((&(r19_ptr[0])), v55, v64, v57, v66, v73, v74);
      mma_16x8x16((&(r19_ptr[0])), v59, v68, v61, v70, v75, v76);
      uint4 v77 = *(uint4*)(x + ((((v25 * (int64_t)2) + v30) * (int64_t)128) + ((int64_t)4 * v8)));
      uint v78 = ((v29 < (int64_t)2) ? (v77).x : (uint)0);
      uint v79 = ((v29 < (int64_t)2) ? (v77).y : (uint)0);
      uint v80 = ((v29 < (int64_t)2) ? (v77).z : (uint)0);
      uint v81 = ((v29 < (int64_t)2) ? (v77).w : (uint)0);
      mma_16x8x16((&(r16_ptr[0])), v37, v46, v39, v48, v78, v79);
      mma_16x8x16((&(r16_ptr[0])), v41, v50, v43, v52, v80, v81);
      mma_16x8x16((&(r20_ptr[0])), v55, v64, v57, v66, v78, v79);
      mma_16x8x16((&(r20_ptr[0])), v59, v68, v61, v70, v80, v81);
      uint4 v82 = *(uint4*)(x + ((((v26 * (int64_t)2) + v30) * (int64_t)128) + ((int64_t)4 * v8)));
      uint v83 = ((v29 < (int64_t)2) ? (v82).x : (uint)0);
      uint v84 = ((v29 < (int64_t)2) ? (v82).y : (uint)0);
      uint v85 = ((v29 < (int64_t)2) ? (v82).z : (uint)0);
      uint v86 = ((v29 < (int64_t)2) ? (v82).w : (uint)0);
      mma_16x8x16((&(r17_ptr[0])), v37, v46, v39, v48, v83, v84);
      mma_16x8x16((&(r17_ptr[0])), v41, v50, v43, v52, v85, v86);
      mma_16x8x16((&(r21_ptr[0])), v55, v64, v57, v66, v83, v84);
      mma_16x8x16((&(r21_ptr[0])), v59, v68, v61, v70, v85, v86);
      uint4 v87 = *(uint4*)(x + ((((v27 * (int64_t)2) + v30) * (int64_t)128) + ((int64_t)4 * v8)));
      uint v88 = ((v29 < (int64_t)2) ? (v87).x : (uint)0);
      uint v89 = ((v29 < (int64_t)2) ? (v87).y : (uint)0);
      uint v90 = ((v29 < (int64_t)2) ? (v87).z : (uint)0);
      uint v91 = ((v29 < (int64_t)2) ? (v87).w : (uint)0);
      mma_16x8x16((&(r18_ptr[0])), v37, v46, v39, v48, v88, v89);
      mma_16x8x16((&(r18_ptr[0])), v41, v50, v43, v52, v90, v91);
      mma_16x8x16((&(r22_ptr[0])), v55, v64, v57, v66, v88, v89);
      mma_16x8x16((&(r22_ptr[0])), v59, v68, v61, v70, v90, v91);
    }
    if (v7 > (int64_t)0) {
      float4 v93 = r15_ptr[0];
      *(float4*)(array92_ptr + (((((v7 - (int64_t)1) * (int64_t)8) * (int64_t)32) + v8) * (int64_t)4)) = v93;
      float4 v94 = r16_ptr[0];
      *(float4*)(array92_ptr + ((((((v7 - (int64_t)1) * (int64_t)8) + (int64_t)1) * (int64_t)32) + v8) * (int64_t)4)) = v94;
      float4 v95 = r17_ptr[0];
      *(float4*)(array92_ptr + ((((((v7 - (int64_t)1) * (int64_t)8) + (int64_t)2) * (int64_t)32) + v8) * (int64_t)4)) = v95;
      float4 v96 = r18_ptr[0];
      *(float4*)(array92_ptr + ((((((v7 - (int64_t)1) * (int64_t)8) + (int64_t)3) * (int64_t)32) + v8) * (int64_t)4)) = v96;
      float4 v97 = r19_ptr[0];
      *(float4*)(array92_ptr + ((((((v7 - (int64_t)1) * (int64_t)8) + (int64_t)4) * (int64_t)32) + v8) * (int64_t)4)) = v97;
      float4 v98 = r20_ptr[0];
      *(float4*)(array92_ptr + ((((((v7 - (int64_t)1) * (int64_t)8) + (int64_t)5) * (int64_t)32) + v8) * (int64_t)4)) = v98;
      float4 v99 = r21_ptr[0];
      *(float4*)(array92_ptr + ((((((v7 - (int64_t)1) * (int64_t)8) + (int64_t)6) * (int64_t)32) + v8) * (int64_t)4)) = v99;
      float4 v100 = r22_ptr[0];
      *(float4*)(array92_ptr + ((((((v7 - (int64_t)1) * (int64_t)8) + (int64_t)7) * (int64_t)32) + v8) * (int64_t)4)) = v100;
    }
    __syncthreads();
    if (v7 == (int64_t)0) {
      for (int64_t i101 = (int64_t)0; i101 < (int64_t)3; ++i101) {
        float4 v102 = r15_ptr[0];
        float4 v103 = *(float4*)(array92_ptr + ((((i101 * (int64_t)8) * (int64_t)32) + v8) * (int64_t)4));
        float4 __1;
          __1.x = (v102.x+v103.x);
          __1.y = (v102.y+v103.y);
          __1.z = (v102.z+v103.z);
          __1.w = (v102.w+v103.w);
        r15_ptr[0] = __1;
        float4 v104 = r16_ptr[0];
        float4 v105 = *(float4*)(array92_ptr + (((((i101 * (int64_t)8) + (int64_t)1) * (int64_t)32) + v8) * (int64_t)4));
        float4 __2;
          __2.x = (v104.x+v105.x);
          __2.y = (v104.y+v105.y);
          __2.z = (v104.z+v105.z);
          __2.w = (v104.w+v105.w);
        r16_ptr[0] = __2;
        float4 v106 = r17_ptr[0];
        float4 v107 = *(float4*)(array92_ptr + (((((i101 * (int64_t)8) + (int64_t)2) * (int64_t)32) + v8) * (int64_t)4));
        float4 __3;
          __3.x = (v106.x+v107.x);
          __3.y = (v106.y+v107.y);
          __3.z = (v106.z+v107.z);
          __3.w = (v106.w+v107.w);
        r17_ptr[0] = __3;
        float4 v108 = r18_ptr[0];
        float4 v109 = *(float4*)(array92_ptr + (((((i101 * (int64_t)8) + (int64_t)3) * (int64_t)32) + v8) * (int64_t)4));
        float4 __4;
          __4.x = (v108.x+v109.x);
          __4.y = (v108.y+v109.y);
          __4.z = (v108.z+v109.z);
          __4.w = (v108.w+v109.w);
        r18_ptr[0] = __4;
        float4 v110 = r19_ptr[0];
        float4 v111 = *(float4*)(array92_ptr + (((((i101 * (int64_t)8) + (int64_t)4) * (int64_t)32) + v8) * (int64_t)4));
        float4 __5;
          __5.x = (v110.x+v111.x);
          __5.y = (v110.y+v111.y);
          __5.z = (v110.z+v111.z);
          __5.w = (v110.w+v111.w);
        r19_ptr[0] = __5;
        float4 v112 = r20_ptr[0];
        float4 v113 = *(float4*)(array92_ptr + (((((i101 * (int64_t)8) + (int64_t)5) * (int64_t)32) + v8) * (int64_t)4));
        float4 __6;
          __6.x = (v112.x+v113.x);
          __6.y = (v112.y+v113.y);
          __6.z = (v112.z+v113.z);
          __6.w = (v112.w+v113.w);
        r20_ptr[0] = __6;
        float4 v114 = r21_ptr[0];
        float4 v115 = *(float4*)(array92_ptr + (((((i101 * (int64_t)8) + (int64_t)6) * (int64_t)32) + v8) * (int64_t)4));
        float4 __7;
          __7.x = (v114.x+v115.x);
          __7.y = (v114.y+v115.y);
          __7.z = (v114.z+v115.z);
          __7.w = (v114.w+v115.w);
        r21_ptr[0] = __7;
        float4 v116 = r22_ptr[0];
        float4 v117 = *(float4*)(array92_ptr + (((((i101 * (int64_t)8) + (int64_t)7) * (int64_t)32) + v8) * (int64_t)4));
        float4 __8;
          __8.x = (v116.x+v117.x);
          __8.y = (v116.y+v117.y);
          __8.z = (v116.z+v117.z);
          __8.w = (v116.w+v117.w);
        r22_ptr[0] = __8;
      }
    }
    int64_t v118 = (v14 + ((int64_t)2 * v10));
    if ((v118 < v3) && (v12 == (int64_t)0)) {
      float4 v119 = r15_ptr[0];
      float4 v120 = r19_ptr[0];
      float4 v121 = make_float4((v119).x, (v119).z, (v120).x, (v120).z);
      float4 v122 = make_float4((v121).x, (v121).y, (v121).z, (v121).w);
      *(float4*)(out + ((v118 * (int64_t)128) + ((v13 * (int64_t)32) + ((int64_t)4 * v9)))) = v122;
    }
    int64_t v124 = ((v14 + ((int64_t)2 * v10)) + (int64_t)1);
    if ((v124 < v3) && (v12 == (int64_t)0)) {
      float4 v125 = r15_ptr[0];
      float4 v126 = r19_ptr[0];
      float4 v127 = make_float4((v125).y, (v125).w, (v126).y, (v126).w);
      float4 v128 = make_float4((v127).x, (v127).y, (v127).z, (v127).w);
      *(float4*)(out + ((v124 * (int64_t)128) + ((v13 * (int64_t)32) + ((int64_t)4 * v9)))) = v128;
    }
    int64_t v129 = ((v14 + (int64_t)8) + ((int64_t)2 * v10));
    if ((v129 < v3) && (v12 == (int64_t)0)) {
      float4 v130 = r16_ptr[0];
      float4 v131 = r20_ptr[0];
      float4 v132 = make_float4((v130).x, (v130).z, (v131).x, (v131).z);
      float4 v133 = make_float4((v132).x, (v132).y, (v132).z, (v132).w);
      *(float4*)(out + ((v129 * (int64_t)128) + ((v13 * (int64_t)32) + ((int64_t)4 * v9)))) = v133;
    }
    int64_t v134 = (((v14 + (int64_t)8) + ((int64_t)2 * v10)) + (int64_t)1);
    if ((v134 < v3) && (v12 == (int64_t)0)) {
      float4 v135 = r16_ptr[0];
      float4 v136 = r20_ptr[0];
      float4 v137 = make_float4((v135).y, (v135).w, (v136).y, (v136).w);
      float4 v138 = make_float4((v137).x, (v137).y, (v137).z, (v137).w);
      *(float4*)(out + ((v134 * (int64_t)128) + ((v13 * (int64_t)32) + ((int64_t)4 * v9)))) = v138;
    }
    int64_t v139 = ((v14 + (int64_t)16) + ((int64_t)2 * v10));
    if ((v139 < v3) && (v12 == (int64_t)0)) {
      float4 v140 = r17_ptr[0];
      float4 v141 = r21_ptr[0];
      float4 v142 = make_float4((v140).x, (v140).z, (v141).x, (v141).z);
      float4 v143 = make_float4((v142).x, (v142).y, (v142).z, (v142).w);
      *(float4*)(out + ((v139 * (int64_t)128) + ((v13 * (int64_t)32) + ((int64_t)4 * v9)))) = v143;
    }
    int64_t v144 = (((v14 + (int64_t)16) + ((int64_t)2 * v10)) + (int64_t)1);
    if ((v144 < v3) && (v12 == (int64_t)0)) {
      float4 v145 = r17_ptr[0];
      float4 v146 = r21_ptr[0];
      float4 v147 = make_float4((v145).y, (v145).w, (v146).y, (v146).w);
      float4 v148 = make_float4((v147).x, (v147).y, (v147).z, (v147).w);
      *(float4*)(out + ((v144 * (int64_t)128) + ((v13 * (int64_t)32) + ((int64_t)4 * v9)))) = v148;
    }
    int64_t v149 = ((v14 + (int64_t)24) + ((int64_t)2 * v10));
    if ((v149 < v3) && (v12 == (int64_t)0)) {
      float4 v150 = r18_ptr[0];
      float4 v151 = r22_ptr[0];
      float4 v152 = make_float4((v150).x, (v150).z, (v151).x, (v151).z);
      float4 v153 = make_float4((v152).x, (v152).y, (v152).z, (v152).w);
      *(float4*)(out + ((v149 * (int64_t)128) + ((v13 * (int64_t)32) + ((int64_t)4 * v9)))) = v153;
    }
    int64_t v154 = (((v14 + (int64_t)24) + ((int64_t)2 * v10)) + (int64_t)1);
    if ((v154 < v3) && (v12 == (int64_t)0)) {
      float4 v155 = r18_ptr[0];
      float4 v156 = r22_ptr[0];
      float4 v157 = make_float4((v155).y, (v155).w, (v156).y, (v156).w);
      float4 v158 = make_float4((v157).x, (v157).y, (v157).z, (v157).w);
      *(float4*)(out + ((v154 * (int64_t)128) + ((v13 * (int64_t)32) + ((int64_t)4 * v9)))) = v158;
    }
  }
}

extern "C" __global__ void __launch_bounds__(128) linear_5(int* __restrict__ rows, uchar* __restrict__ matrix, uint* __restrict__ x, float* __restrict__ out) {
  alignas(64) float4 r15_ptr[1];
  alignas(64) float4 r16_ptr[1];
  alignas(64) float4 r17_ptr[1];
  alignas(64) float4 r18_ptr[1];
  alignas(64) float4 r19_ptr[1];
  alignas(64) float4 r20_ptr[1];
  alignas(64) float4 r21_ptr[1];
  alignas(64) float4 r22_ptr[1];
  alignas(64) float4 r23_ptr[1];
  alignas(64) float4 r24_ptr[1];
  alignas(64) float4 r25_ptr[1];
  alignas(64) float4 r26_ptr[1];
  alignas(64) float4 r27_ptr[1];
  alignas(64) float4 r28_ptr[1];
  alignas(64) float4 r29_ptr[1];
  alignas(64) float4 r30_ptr[1];
  int v2 = rows[(int64_t)0];
  int64_t v3 = ((int64_t)v2);
  int64_t v4 = ((int64_t)((int)blockIdx.x));
  int64_t v5 = ((int64_t)((int)blockIdx.y));
  int64_t v6 = ((int64_t)((int)threadIdx.x));
  int64_t v7 = (v6 / (int64_t)32);
  int64_t v8 = (v6 % (int64_t)32);
  int64_t v9 = (v8 / (int64_t)4);
  int64_t v10 = (v8 % (int64_t)4);
  int64_t v11 = v7;
  int64_t v12 = (int64_t)0;
  int64_t v13 = ((v4 * (int64_t)4) + v11);
  int64_t v14 = (v5 * (int64_t)64);
  if ((v14 < v3) && (v13 < (int64_t)4)) {
    r15_ptr[0] = make_float4(0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/);
    r16_ptr[0] = make_float4(0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/);
    r17_ptr[0] = make_float4(0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/);
    r18_ptr[0] = make_float4(0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/);
    r19_ptr[0] = make_float4(0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/);
    r20_ptr[0] = make_float4(0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/);
    r21_ptr[0] = make_float4(0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/);
    r22_ptr[0] = make_float4(0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/);
    r23_ptr[0] = make_float4(0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/);
    r24_ptr[0] = make_float4(0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/);
    r25_ptr[0] = make_float4(0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/);
    r26_ptr[0] = make_float4(0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/);
    r27_ptr[0] = make_float4(0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/);
    r28_ptr[0] = make_float4(0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/);
    r29_ptr[0] = make_float4(0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/);
    r30_ptr[0] = make_float4(0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/);
    int64_t v31 = ((v3 - (int64_t)1) / (int64_t)8);
    int64_t v32 = min((v5 * (int64_t)8), v31);
    int64_t v33 = min(((v5 * (int64_t)8) + (int64_t)1), v31);
    int64_t v34 = min(((v5 * (int64_t)8) + (int64_t)2), v31);
    int64_t v35 = min(((v5 * (int64_t)8) + (int64_t)3), v31);
    int64_t v36 = min(((v5 * (int64_t)8) + (int64_t)4), v31);
    int64_t v37 = min(((v5 * (int64_t)8) + (int64_t)5), v31);
    int64_t v38 = min(((v5 * (int64_t)8) + (int64_t)6), v31);
    int64_t v39 = min(((v5 * (int64_t)8) + (int64_t)7), v31);
    for (int64_t i40 = (int64_t)0; i40 < (int64_t)2; ++i40) {
      int64_t v41 = (i40 + v12);
      int64_t v42 = min(v41, (int64_t)1);
      uint2 v44 = *(uint2*)(((uint*)matrix) + ((((v13 * (int64_t)2176) + (v42 * (int64_t)1088)) >> (int64_t)2) + ((int64_t)2 * v9)));
      uint4 v45 = *(uint4*)(((uint*)matrix) + ((((v13 * (int64_t)2176) + (v42 * (int64_t)1088)) >> (int64_t)2) + (((int64_t)16 + ((v10 * (int64_t)2) * (int64_t)32)) + ((int64_t)4 * v9))));
      uint4 v46 = *(uint4*)(((uint*)matrix) + (((((v13 * (int64_t)2176) + (v42 * (int64_t)1088)) >> (int64_t)2) + (((int64_t)16 + ((v10 * (int64_t)2) * (int64_t)32)) + ((int64_t)4 * v9))) + (int64_t)32));
      uint v47 = ((((v44).x >> (uint)0) & (uint)65535) * (uint)65537);
      uint v48 = subtract_half2(((((v45).x >> (uint)0) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v49 = multiply_half2(v48, v47);
      uint v50 = subtract_half2(((((v45).x >> (uint)8) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v51 = multiply_half2(v50, v47);
      uint v52 = subtract_half2(((((v46).x >> (uint)0) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v53 = multiply_half2(v52, v47);
      uint v54 = subtract_half2(((((v46).x >> (uint)8) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v55 = multiply_half2(v54, v47);
      uint v56 = ((((v44).x >> (uint)16) & (uint)65535) * (uint)65537);
      uint v57 = subtract_half2(((((v45).y >> (uint)0) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v58 = multiply_half2(v57, v56);
      uint v59 = subtract_half2(((((v45).y >> (uint)8) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v60 = multiply_half2(v59, v56);
      uint v61 = subtract_half2(((((v46).y >> (uint)0) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v62 = multiply_half2(v61, v56);
      uint v63 = subtract_half2(((((v46).y >> (uint)8) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v64 = multiply_half2(v63, v56);
      uint v65 = ((((v44).y >> (uint)0) & (uint)65535) * (uint)65537);
      uint v66 = subtract_half2(((((v45).z >> (uint)0) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v67 = multiply_half2(v66, v65);
      uint v68 = subtract_half2(((((v45).z >> (uint)8) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v69 = multiply_half2(v68, v65);
      uint v70 = subtract_half2(((((v46).z >> (uint)0) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v71 = multiply_half2(v70, v65);
      uint v72 = subtract_half2(((((v46).z >> (uint)8) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v73 = multiply_half2(v72, v65);
      uint v74 = ((((v44).y >> (uint)16) & (uint)65535) * (uint)65537);
      uint v75 = subtract_half2(((((v45).w >> (uint)0) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v76 = multiply_half2(v75, v74);
      uint v77 = subtract_half2(((((v45).w >> (uint)8) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v78 = multiply_half2(v77, v74);
      uint v79 = subtract_half2(((((v46).w >> (uint)0) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v80 = multiply_half2(v79, v74);
      uint v81 = subtract_half2(((((v46).w >> (uint)8) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v82 = multiply_half2(v81, v74);
      uint4 v84 = *(uint4*)(x + ((((v32 * (int64_t)2) + v42) * (int64_t)128) + ((int64_t)4 * v8)));
      mma_16x8x16((&(r15_ptr[0])), v49, v58, v51, v60, (v84).x, (v84).y);
      mma_16x8x16((&(r15_ptr[0])), v53, v62, v55, v64, (v84).z, (v84).w);
      mma_16x8x16((&(r23_ptr[0])), v67, v76, v69, v78, (v84).x, (v84).y);
      mma_16x8x16((&(r23_ptr[0])), v71, v80, v73, v82, (v84).z, (v84).w);
      uint4 v85 = *(uint4*)(x + ((((v33 * (int64_t)2) + v42) * (int64_t)128) + ((int64_t)4 * v8)));
      mma_16x8x16((&(r16_ptr[0])), v49, v58, v51, v60, (v85).x, (v85).y);
      mma_16x8x16((&(r16_ptr[0])), v53, v62, v55, v64, (v85).z, (v85).w);
      mma_16x8x16((&(r24_ptr[0])), v67, v76, v69, v78, (v85).x, (v85).y);
      mma_16x8x16((&(r24_ptr[0])), v71, v80, v73, v82, (v85).z, (v85).w);
      uint4 v86 = *(uint4*)(x + ((((v34 * (int64_t)2) + v42) * (int64_t)128) + ((int64_t)4 * v8)));
      mma_16x8x16((&(r17_ptr[0])), v49, v58, v51, v60, (v86).x, (v86).y);
      mma_16x8x16((&(r17_ptr[0])), v53, v62, v55, v64, (v86).z, (v86).w);
      mma_16x8x16((&(r25_ptr[0])), v67, v76, v69, v78, (v86).x, (v86).y);
      mma_16x8x16((&(r25_ptr[0])), v71, v80, v73, v82, (v86).z, (v86).w);
      uint4 v87 = *(uint4*)(x + ((((v35 * (int64_t)2) + v42) * (int64_t)128) + ((int64_t)4 * v8)));
      mma_16x8x16((&(r18_ptr[0])), v49, v58, v51, v60, (v87).x, (v87).y);
      mma_16x8x16((&(r18_ptr[0])), v53, v62, v55, v64, (v87).z, (v87).w);
      mma_16x8x16((&(r26_ptr[0])), v67, v76, v69, v78, (v87).x, (v87).y);
      mma_16x8x16((&(r26_ptr[0])), v71, v80, v73, v82, (v87).z, (v87).w);
      uint4 v88 = *(uint4*)(x + ((((v36 * (int64_t)2) + v42) * (int64_t)128) + ((int64_t)4 * v8)));
      mma_16x8x16((&(r19_ptr[0])), v49, v58, v51, v60, (v88).x, (v88).y);
      mma_16x8x16((&(r19_ptr[0])), v53, v62, v55, v64, (v88).z, (v88).w);
      mma_16x8x16((&(r27_ptr[0])), v67, v76, v69, v78, (v88).x, (v88).y);
      mma_16x8x16((&(r27_ptr[0])), v71, v80, v73, v82, (v88).z, (v88).w);
      uint4 v89 = *(uint4*)(x + ((((v37 * (int64_t)2) + v42) * (int64_t)128) + ((int64_t)4 * v8)));
      mma_16x8x16((&(r20_ptr[0])), v49, v58, v51, v60, (v89).x, (v89).y);
      mma_16x8x16((&(r20_ptr[0])), v53, v62, v55, v64, (v89).z, (v89).w);
      mma_16x8x16((&(r28_ptr[0])), v67, v76, v69, v78, (v89).x, (v89).y);
      mma_16x8x16((&(r28_ptr[0])), v71, v80, v73, v82, (v89).z, (v89).w);
      uint4 v90 = *(uint4*)(x + ((((v38 * (int64_t)2) + v42) * (int64_t)128) + ((int64_t)4 * v8)));
      mma_16x8x16((&(r21_ptr[0])), v49, v58, v51, v60, (v90).x, (v90).y);
      mma_16x8x16((&(r21_ptr[0])), v53, v62, v55, v64, (v90).z, (v90).w);
      mma_16x8x16((&(r29_ptr[0])), v67, v76, v69, v78, (v90).x, (v90).y);
      mma_16x8x16((&(r29_ptr[0])), v71, v80, v73, v82, (v90).z, (v90).w);
      uint4 v91 = *(uint4*)(x + ((((v39 * (int64_t)2) + v42) * (int64_t)128) + ((int64_t)4 * v8)));
      mma_16x8x16((&(r22_ptr[0])), v49, v58, v51, v60, (v91).x, (v91).y);
      mma_16x8x16((&(r22_ptr[0])), v53, v62, v55, v64, (v91).z, (v91).w);
      mma_16x8x16((&(r30_ptr[0])), v67, v76, v69, v78, (v91).x, (v91).y);
      mma_16x8x16((&(r30_ptr[0])), v71, v80, v73, v82, (v91).z, (v91).w);
    }
    int64_t v92 = (v14 + ((int64_t)2 * v10));
    if ((v92 < v3) && (v12 == (int64_t)0)) {
      float4 v93 = r15_ptr[0];
      float4 v94 = r23_ptr[0];
      float4 v95 = make_float4((v93).x, (v93).z, (v94).x, (v94).z);
      float4 v96 = make_float4((v95).x, (v95).y, (v95).z, (v95).w);
      *(float4*)(out + ((v92 * (int64_t)128) + ((v13 * (int64_t)32) + ((int64_t)4 * v9)))) = v96;
    }
    int64_t v98 = ((v14 + ((int64_t)2 * v10)) + (int64_t)1);
    if ((v98 < v3) && (v12 == (int64_t)0)) {
      float4 v99 = r15_ptr[0];
      float4 v100 = r23_ptr[0];
      float4 v101 = make_float4((v99).y, (v99).w, (v100).y, (v100).w);
      float4 v102 = make_float4((v101).x, (v101).y, (v101).z, (v101).w);
      *(float4*)(out + ((v98 * (int64_t)128) + ((v13 * (int64_t)32) + ((int64_t)4 * v9)))) = v102;
    }
    int64_t v103 = ((v14 + (int64_t)8) + ((int64_t)2 * v10));
    if ((v103 < v3) && (v12 == (int64_t)0)) {
      float4 v104 = r16_ptr[0];
      float4 v105 = r24_ptr[0];
      float4 v106 = make_float4((v104).x, (v104).z, (v105).x, (v105).z);
      float4 v107 = make_float4((v106).x, (v106).y, (v106).z, (v106).w);
      *(float4*)(out + ((v103 * (int64_t)128) + ((v13 * (int64_t)32) + ((int64_t)4 * v9)))) = v107;
    }
    int64_t v108 = (((v14 + (int64_t)8) + ((int64_t)2 * v10)) + (int64_t)1);
    if ((v108 < v3) && (v12 == (int64_t)0)) {
      float4 v109 = r16_ptr[0];
      float4 v110 = r24_ptr[0];
      float4 v111 = make_float4((v109).y, (v109).w, (v110).y, (v110).w);
      float4 v112 = make_float4((v111).x, (v111).y, (v111).z, (v111).w);
      *(float4*)(out + ((v108 * (int64_t)128) + ((v13 * (int64_t)32) + ((int64_t)4 * v9)))) = v112;
    }
    int64_t v113 = ((v14 + (int64_t)16) + ((int64_t)2 * v10));
    if ((v113 < v3) && (v12 == (int64_t)0)) {
      float4 v114 = r17_ptr[0];
      float4 v115 = r25_ptr[0];
      float4 v116 = make_float4((v114).x, (v114).z, (v115).x, (v115).z);
      float4 v117 = make_float4((v116).x, (v116).y, (v116).z, (v116).w);
      *(float4*)(out + ((v113 * (int64_t)128) + ((v13 * (int64_t)32) + ((int64_t)4 * v9)))) = v117;
    }
    int64_t v118 = (((v14 + (int64_t)16) + ((int64_t)2 * v10)) + (int64_t)1);
    if ((v118 < v3) && (v12 == (int64_t)0)) {
      float4 v119 = r17_ptr[0];
      float4 v120 = r25_ptr[0];
      float4 v121 = make_float4((v119).y, (v119).w, (v120).y, (v120).w);
      float4 v122 = make_float4((v121).x, (v121).y, (v121).z, (v121).w);
      *(float4*)(out + ((v118 * (int64_t)128) + ((v13 * (int64_t)32) + ((int64_t)4 * v9)))) = v122;
    }
    int64_t v123 = ((v14 + (int64_t)24) + ((int64_t)2 * v10));
    if ((v123 < v3) && (v12 == (int64_t)0)) {
      float4 v124 = r18_ptr[0];
      float4 v125 = r26_ptr[0];
      float4 v126 = make_float4((v124).x, (v124).z, (v125).x, (v125).z);
      float4 v127 = make_float4((v126).x, (v126).y, (v126).z, (v126).w);
      *(float4*)(out + ((v123 * (int64_t)128) + ((v13 * (int64_t)32) + ((int64_t)4 * v9)))) = v127;
    }
    int64_t v128 = (((v14 + (int64_t)24) + ((int64_t)2 * v10)) + (int64_t)1);
    if ((v128 < v3) && (v12 == (int64_t)0)) {
      float4 v129 = r18_ptr[0];
      float4 v130 = r26_ptr[0];
      float4 v131 = make_float4((v129).y, (v129).w, (v130).y, (v130).w);
      float4 v132 = make_float4((v131).x, (v131).y, (v131).z, (v131).w);
      *(float4*)(out + ((v128 * (int64_t)128) + ((v13 * (int64_t)32) + ((int64_t)4 * v9)))) = v132;
    }
    int64_t v133 = ((v14 + (int64_t)32) + ((int64_t)2 * v10));
    if ((v133 < v3) && (v12 == (int64_t)0)) {
      float4 v134 = r19_ptr[0];
      float4 v135 = r27_ptr[0];
      float4 v136 = make_float4((v134).x, (v134).z, (v135).x, (v135).z);
      float4 v137 = make_float4((v136).x, (v136).y, (v136).z, (v136).w);
      *(float4*)(out + ((v133 * (int64_t)128) + ((v13 * (int64_t)32) + ((int64_t)4 * v9)))) = v137;
    }
    int64_t v138 = (((v14 + (int64_t)32) + ((int64_t)2 * v10)) + (int64_t)1);
    if ((v138 < v3) && (v12 == (int64_t)0)) {
      float4 v139 = r19_ptr[0];
      float4 v140 = r27_ptr[0];
      float4 v141 = make_float4((v139).y, (v139).w, (v140).y, (v140).w);
      float4 v142 = make_float4((v141).x, (v141).y, (v141).z, (v141).w);
      *(float4*)(out + ((v138 * (int64_t)128) + ((v13 * (int64_t)32) + ((int64_t)4 * v9)))) = v142;
    }
    int64_t v143 = ((v14 + (int64_t)40) + ((int64_t)2 * v10));
    if ((v143 < v3) && (v12 == (int64_t)0)) {
      float4 v144 = r20_ptr[0];
      float4 v145 = r28_ptr[0];
      float4 v146 = make_float4((v144).x, (v144).z, (v145).x, (v145).z);
      float4 v147 = make_float4((v146).x, (v146).y, (v146).z, (v146).w);
      *(float4*)(out + ((v143 * (int64_t)128) + ((v13 * (int64_t)32) + ((int64_t)4 * v9)))) = v147;
    }
    int64_t v148 = (((v14 + (int64_t)40) + ((int64_t)2 * v10)) + (int64_t)1);
    if ((v148 < v3) && (v12 == (int64_t)0)) {
      float4 v149 = r20_ptr[0];
      float4 v150 = r28_ptr[0];
      float4 v151 = make_float4((v149).y, (v149).w, (v150).y, (v150).w);
      float4 v152 = make_float4((v151).x, (v151).y, (v151).z, (v151).w);
      *(float4*)(out + ((v148 * (int64_t)128) + ((v13 * (int64_t)32) + ((int64_t)4 * v9)))) = v152;
    }
    int64_t v153 = ((v14 + (int64_t)48) + ((int64_t)2 * v10));
    if ((v153 < v3) && (v12 == (int64_t)0)) {
      float4 v154 = r21_ptr[0];
      float4 v155 = r29_ptr[0];
      float4 v156 = make_float4((v154).x, (v154).z, (v155).x, (v155).z);
      float4 v157 = make_float4((v156).x, (v156).y, (v156).z, (v156).w);
      *(float4*)(out + ((v153 * (int64_t)128) + ((v13 * (int64_t)32) + ((int64_t)4 * v9)))) = v157;
    }
    int64_t v158 = (((v14 + (int64_t)48) + ((int64_t)2 * v10)) + (int64_t)1);
    if ((v158 < v3) && (v12 == (int64_t)0)) {
      float4 v159 = r21_ptr[0];
      float4 v160 = r29_ptr[0];
      float4 v161 = make_float4((v159).y, (v159).w, (v160).y, (v160).w);
      float4 v162 = make_float4((v161).x, (v161).y, (v161).z, (v161).w);
      *(float4*)(out + ((v158 * (int64_t)128) + ((v13 * (int64_t)32) + ((int64_t)4 * v9)))) = v162;
    }
    int64_t v163 = ((v14 + (int64_t)56) + ((int64_t)2 * v10));
    if ((v163 < v3) && (v12 == (int64_t)0)) {
      float4 v164 = r22_ptr[0];
      float4 v165 = r30_ptr[0];
      float4 v166 = make_float4((v164).x, (v164).z, (v165).x, (v165).z);
      float4 v167 = make_float4((v166).x, (v166).y, (v166).z, (v166).w);
      *(float4*)(out + ((v163 * (int64_t)128) + ((v13 * (int64_t)32) + ((int64_t)4 * v9)))) = v167;
    }
    int64_t v168 = (((v14 + (int64_t)56) + ((int64_t)2 * v10)) + (int64_t)1);
    if ((v168 < v3) && (v12 == (int64_t)0)) {
      float4 v169 = r22_ptr[0];
      float4 v170 = r30_ptr[0];
      float4 v171 = make_float4((v169).y, (v169).w, (v170).y, (v170).w);
      float4 v172 = make_float4((v171).x, (v171).y, (v171).z, (v171).w);
      *(float4*)(out + ((v168 * (int64_t)128) + ((v13 * (int64_t)32) + ((int64_t)4 * v9)))) = v172;
    }
  }
}

extern "C" __global__ void __launch_bounds__(128) storekv_6(int* __restrict__ rows, float* __restrict__ qkv, float* __restrict__ angles) {
  int v2 = rows[(int64_t)0];
  int64_t v3 = ((int64_t)v2);
  int64_t v4 = ((int64_t)((int)blockIdx.x));
  int64_t v5 = ((int64_t)((int)blockIdx.y));
  int64_t v6 = ((int64_t)((int)threadIdx.x));
  int64_t v7 = (v6 / (int64_t)32);
  int64_t v8 = (v6 % (int64_t)32);
  int64_t v9 = (v8 / (int64_t)4);
  int64_t v10 = (v8 % (int64_t)4);
  int64_t v11 = ((v4 * (int64_t)128) + v6);
  if ((v5 < v3) && (v11 < (int64_t)64)) {
    int64_t v12 = (v11 / (int64_t)8);
    int64_t v13 = (v11 % (int64_t)8);
    if (v12 < (int64_t)6) {
      float v15 = angles[((v5 * (int64_t)16) + v13)];
      float v16 = angles[(((v5 * (int64_t)16) + v13) + (int64_t)8)];
      float v18 = qkv[(((v5 * (int64_t)128) + (v12 * (int64_t)16)) + v13)];
      float v19 = qkv[((((v5 * (int64_t)128) + (v12 * (int64_t)16)) + v13) + (int64_t)8)];
      qkv[(((v5 * (int64_t)128) + (v12 * (int64_t)16)) + v13)] = ((v18 * v15) - (v19 * v16));
      qkv[((((v5 * (int64_t)128) + (v12 * (int64_t)16)) + v13) + (int64_t)8)] = ((v19 * v15) + (v18 * v16));
    }
  }
}

extern "C" __global__ void __launch_bounds__(32) storekv_7(int* __restrict__ rows, float* __restrict__ qkv, int* __restrict__ slots, float* __restrict__ cache) {
  alignas(64) float r14_ptr[1];
  int v2 = rows[(int64_t)0];
  int64_t v3 = ((int64_t)v2);
  int64_t v4 = ((int64_t)((int)blockIdx.x));
  int64_t v5 = ((int64_t)((int)blockIdx.y));
  int64_t v6 = ((int64_t)((int)threadIdx.x));
  int64_t v7 = (v6 / (int64_t)32);
  int64_t v8 = (v6 % (int64_t)32);
  int64_t v9 = (v8 / (int64_t)4);
  int64_t v10 = (v8 % (int64_t)4);
  int64_t v11 = ((v4 * (int64_t)32) + v6);
  if ((v5 < v3) && (v11 < (int64_t)128)) {
    int v13 = slots[v5];
    r14_ptr[0] = 0x0p+0f/*0.000000e+00*/;
    for (int64_t i15 = (int64_t)0; i15 < (int64_t)1; ++i15) {
      int64_t v16 = ((i15 * (int64_t)32) + v6);
      if (v16 < (int64_t)16) {
        float v18 = qkv[(((v5 * (int64_t)128) + (((int64_t)4 + v4) * (int64_t)16)) + v16)];
        float v19 = r14_ptr[0];
        r14_ptr[0] = max(v19, max(v18, (v18 * -0x1p+0f/*-1.000000e+00*/)));
      }
    }
    float v20 = r14_ptr[0];
    float v21 = v20;
    float v22 = __shfl_xor_sync((uint)4294967295, v21, 16);
    float v23 = max(v21, v22);
    float v24 = __shfl_xor_sync((uint)4294967295, v23, 8);
    float v25 = max(v23, v24);
    float v26 = __shfl_xor_sync((uint)4294967295, v25, 4);
    float v27 = max(v25, v26);
    float v28 = __shfl_xor_sync((uint)4294967295, v27, 2);
    float v29 = max(v27, v28);
    float v30 = __shfl_xor_sync((uint)4294967295, v29, 1);
    float v31 = max(v29, v30);
    float v32 = (min(max(v31, 0x1.79ca10c924223p-67f/*1.000000e-20*/), 0x1.ffcp+15f/*6.550400e+04*/) * 0x1.0204081020408p-7f/*7.874016e-03*/);
    int v33 = (((*(int *)(&(v32))) + 2048) & -4096);
    float v34 = (*(float *)(&(v33)));
    if (v8 == (int64_t)0) {
      cache[(((((((int64_t)v13) / (int64_t)16) * (int64_t)320) + ((v4 % (int64_t)2) * (int64_t)160)) + (int64_t)128) + (((v4 / (int64_t)2) * (int64_t)16) + (((int64_t)v13) % (int64_t)16)))] = v34;
    }
    for (int64_t i36 = (int64_t)0; i36 < (int64_t)1; ++i36) {
      int64_t v37 = ((i36 * (int64_t)32) + v6);
      if (v37 < (int64_t)16) {
        float v38 = qkv[(((v5 * (int64_t)128) + (((int64_t)4 + v4) * (int64_t)16)) + v37)];
        float v39 = rintf((v38 / v34));
        ((uchar*)cache)[((((((int64_t)v13) / (int64_t)16) * (int64_t)1280) + ((v4 % (int64_t)2) * (int64_t)640)) + (((v37 / (int64_t)16) * (int64_t)256) + (((v4 / (int64_t)2) > (int64_t)0) ? ((int64_t)256 + (((((((v37 % (int64_t)16) & (int64_t)7) * (int64_t)4) + (((((int64_t)v13) % (int64_t)16) & (int64_t)7) >> (int64_t)1)) * (int64_t)8) + (((v37 % (int64_t)16) >> (int64_t)3) * (int64_t)4)) + ((((((int64_t)v13) % (int64_t)16) & (int64_t)1) * (int64_t)2) + ((((int64_t)v13) % (int64_t)16) >> (int64_t)3)))) : (((((((((int64_t)v13) % (int64_t)16) & (int64_t)7) * (int64_t)4) + (((v37 % (int64_t)16) & (int64_t)7) >> (int64_t)1)) * (int64_t)8) + (((((int64_t)v13) % (int64_t)16) >> (int64_t)3) * (int64_t)4)) + ((((v37 % (int64_t)16) & (int64_t)1) * (int64_t)2) + ((v37 % (int64_t)16) >> (int64_t)3))))))] = ((uchar)min(max((v39 + 0x1p+7f/*1.280000e+02*/), 0x1p+0f/*1.000000e+00*/), 0x1.fep+7f/*2.550000e+02*/));
      }
    }
  }
}

extern "C" __global__ void __launch_bounds__(32) attend_8(int* __restrict__ rows, int* __restrict__ visible, float* __restrict__ qkv, int* __restrict__ tables, int* __restrict__ table_starts, uint* __restrict__ cache, float* __restrict__ partials) {
  alignas(64) float4 r29_ptr[1];
  alignas(64) float4 r30_ptr[1];
  alignas(64) float r31_ptr[1];
  alignas(64) float r32_ptr[1];
  alignas(64) float r33_ptr[1];
  alignas(64) float r34_ptr[1];
  alignas(64) float4 r52_ptr[1];
  alignas(64) float4 r53_ptr[1];
  int v2 = rows[(int64_t)0];
  int64_t v3 = ((int64_t)v2);
  int64_t v4 = ((int64_t)((int)blockIdx.x));
  int64_t v5 = ((int64_t)((int)blockIdx.y));
  int64_t v6 = ((int64_t)((int)threadIdx.x));
  int64_t v7 = (v6 / (int64_t)32);
  int64_t v8 = (v6 % (int64_t)32);
  int64_t v9 = (v8 / (int64_t)4);
  int64_t v10 = (v8 % (int64_t)4);
  int64_t v11 = (v4 / (int64_t)16);
  int64_t v12 = (v4 % (int64_t)16);
  if (v5 < v3) {
    int v14 = visible[v5];
    int64_t v15 = ((int64_t)v14);
    int64_t v16 = ((v15 + (int64_t)15) / (int64_t)16);
    int64_t v17 = max(((v16 + (int64_t)15) / (int64_t)16), (int64_t)2);
    if ((v12 * v17) < v16) {
      int64_t v18 = ((v11 * (int64_t)2) + min(v9, (int64_t)1));
      int64_t v19 = ((v11 * (int64_t)2) + min((v9 + (int64_t)8), (int64_t)1));
      float2 v21 = *(float2*)(qkv + (((v5 * (int64_t)128) + (v18 * (int64_t)16)) + ((int64_t)2 * v10)));
      uint v22 = pack_half2(min(max(((v21).x * 0x1.71547652b82fep-2f/*3.606738e-01*/), -0x1.ffcp+15f/*-6.550400e+04*/), 0x1.ffcp+15f/*6.550400e+04*/), min(max(((v21).y * 0x1.71547652b82fep-2f/*3.606738e-01*/), -0x1.ffcp+15f/*-6.550400e+04*/), 0x1.ffcp+15f/*6.550400e+04*/));
      float2 v23 = *(float2*)(qkv + (((v5 * (int64_t)128) + (v19 * (int64_t)16)) + ((int64_t)2 * v10)));
      uint v24 = pack_half2(min(max(((v23).x * 0x1.71547652b82fep-2f/*3.606738e-01*/), -0x1.ffcp+15f/*-6.550400e+04*/), 0x1.ffcp+15f/*6.550400e+04*/), min(max(((v23).y * 0x1.71547652b82fep-2f/*3.606738e-01*/), -0x1.ffcp+15f/*-6.550400e+04*/), 0x1.ffcp+15f/*6.550400e+04*/));
      float2 v25 = *(float2*)(qkv + (((v5 * (int64_t)128) + (v18 * (int64_t)16)) + ((int64_t)8 + ((int64_t)2 * v10))));
      uint v26 = pack_half2(min(max(((v25).x * 0x1.71547652b82fep-2f/*3.606738e-01*/), -0x1.ffcp+15f/*-6.550400e+04*/), 0x1.ffcp+15f/*6.550400e+04*/), min(max(((v25).y * 0x1.71547652b82fep-2f/*3.606738e-01*/), -0x1.ffcp+15f/*-6.550400e+04*/), 0x1.ffcp+15f/*6.550400e+04*/));
      float2 v27 = *(float2*)(qkv + (((v5 * (int64_t)128) + (v19 * (int64_t)16)) + ((int64_t)8 + ((int64_t)2 * v10))));
      uint v28 = pack_half2(min(max(((v27).x * 0x1.71547652b82fep-2f/*3.606738e-01*/), -0x1.ffcp+15f/*-6.550400e+04*/), 0x1.ffcp+15f/*6.550400e+04*/), min(max(((v27).y * 0x1.71547652b82fep-2f/*3.606738e-01*/), -0x1.ffcp+15f/*-6.550400e+04*/), 0x1.ffcp+15f/*6.550400e+04*/));
      r29_ptr[0] = make_float4(0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/);
      r30_ptr[0] = make_float4(0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/);
      r31_ptr[0] = -0x1.93e5939a08ceap+99f/*-1.000000e+30*/;
      r32_ptr[0] = -0x1.93e5939a08ceap+99f/*-1.000000e+30*/;
      r33_ptr[0] = 0x0p+0f/*0.000000e+00*/;
      r34_ptr[0] = 0x0p+0f/*0.000000e+00*/;
      int v36 = table_starts[v5];
      for (int64_t i37 = (int64_t)0; i37 < min(v17, (v16 - (v12 * v17))); ++i37) {
        int64_t v38 = ((v12 * v17) + i37);
        int v40 = tables[(((int64_t)v36) + v38)];
        uint2 v42 = *(uint2*)(cache + (((((int64_t)v40) * (int64_t)320) + (((v11 * (int64_t)2) / (int64_t)2) * (int64_t)160)) + ((int64_t)2 * v8)));
        uint2 v43 = *(uint2*)(cache + ((((((int64_t)v40) * (int64_t)320) + (((v11 * (int64_t)2) / (int64_t)2) * (int64_t)160)) + ((int64_t)2 * v8)) + (int64_t)64));
        uint v44 = subtract_half2(((((v42).x >> (uint)0) & (uint)16711935) | (uint)1677747200), (uint)1686135936);
        uint v45 = subtract_half2(((((v42).x >> (uint)8) & (uint)16711935) | (uint)1677747200), (uint)1686135936);
        uint v46 = subtract_half2(((((v42).y >> (uint)0) & (uint)16711935) | (uint)1677747200), (uint)1686135936);
        uint v47 = subtract_half2(((((v42).y >> (uint)8) & (uint)16711935) | (uint)1677747200), (uint)1686135936);
        uint v48 = subtract_half2(((((v43).x >> (uint)0) & (uint)16711935) | (uint)1677747200), (uint)1686135936);
        uint v49 = subtract_half2(((((v43).x >> (uint)8) & (uint)16711935) | (uint)1677747200), (uint)1686135936);
        uint v50 = subtract_half2(((((v43).y >> (uint)0) & (uint)16711935) | (uint)1677747200), (uint)1686135936);
        uint v51 = subtract_half2(((((v43).y >> (uint)8) & (uint)16711935) | (uint)1677747200), (uint)1686135936);
        r52_ptr[0] = make_float4(0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/);
        r53_ptr[0] = make_float4(0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/);
        mma_16x8x16((&(r52_ptr[0])), v22, v24, v26, v28, v44, v45);
        mma_16x8x16((&(r53_ptr[0])), v22, v24, v26, v28, v46, v47);
        float4 v54 = r52_ptr[0];
        float4 v55 = r53_ptr[0];
        float2 v57 = *(float2*)(((float*)cache) + ((((((int64_t)v40) * (int64_t)320) + (((v11 * (int64_t)2) / (int64_t)2) * (int64_t)160)) + (int64_t)128) + ((int64_t)2 * v10)));
        float2 v58 = *(float2*)(((float*)cache) + (((((((int64_t)v40) * (int64_t)320) + (((v11 * (int64_t)2) / (int64_t)2) * (int64_t)160)) + (int64_t)128) + ((int64_t)2 * v10)) + (int64_t)8));
        float2 v59 = *(float2*)(((float*)cache) + (((((((int64_t)v40) * (int64_t)320) + (((v11 * (int64_t)2) / (int64_t)2) * (int64_t)160)) + (int64_t)128) + ((int64_t)2 * v10)) + (int64_t)16));
        float2 v60 = *(float2*)(((float*)cache) + (((((((int64_t)v40) * (int64_t)320) + (((v11 * (int64_t)2) / (int64_t)2) * (int64_t)160)) + (int64_t)128) + ((int64_t)2 * v10)) + (int64_t)24));
        float v61 = r31_ptr[0];
        int64_t v62 = ((v15 - (v38 * (int64_t)16)) - ((int64_t)2 * v10));
        float v63 = ((v62 > (int64_t)0) ? ((v54).x * (v57).x) : -0x1.c363cbf21f28ap+127f/*-3.000000e+38*/);
        float v64 = (((v62 - (int64_t)1) > (int64_t)0) ? ((v54).y * (v57).y) : -0x1.c363cbf21f28ap+127f/*-3.000000e+38*/);
        float v65 = (((v62 - (int64_t)8) > (int64_t)0) ? ((v55).x * (v58).x) : -0x1.c363cbf21f28ap+127f/*-3.000000e+38*/);
        float v66 = (((v62 - (int64_t)9) > (int64_t)0) ? ((v55).y * (v58).y) : -0x1.c363cbf21f28ap+127f/*-3.000000e+38*/);
        float v67 = max(max(max(v63, v64), max(v65, v66)), v61);
        float v68 = __shfl_xor_sync((uint)4294967295, v67, 2);
        float v69 = max(v67, v68);
        float v70 = __shfl_xor_sync((uint)4294967295, v69, 1);
        float v71 = max(v69, v70);
        float v72 = exp2f((v61 - v71));
        float v73 = exp2f((v63 - v71));
        float v74 = exp2f((v64 - v71));
        float v75 = exp2f((v65 - v71));
        float v76 = exp2f((v66 - v71));
        r31_ptr[0] = v71;
        float v77 = r33_ptr[0];
        r33_ptr[0] = (((((v77 * v72) + v73) + v74) + v75) + v76);
        uint v78 = pack_half2((v73 * ((v59).x * 0x1.fcp+6f/*1.270000e+02*/)), (v74 * ((v59).y * 0x1.fcp+6f/*1.270000e+02*/)));
        uint v79 = pack_half2((v75 * ((v60).x * 0x1.fcp+6f/*1.270000e+02*/)), (v76 * ((v60).y * 0x1.fcp+6f/*1.270000e+02*/)));
        float v80 = r32_ptr[0];
        int64_t v81 = ((v15 - (v38 * (int64_t)16)) - ((int64_t)2 * v10));
        float v82 = ((v81 > (int64_t)0) ? ((v54).z * (v57).x) : -0x1.c363cbf21f28ap+127f/*-3.000000e+38*/);
        float v83 = (((v81 - (int64_t)1) > (int64_t)0) ? ((v54).w * (v57).y) : -0x1.c363cbf21f28ap+127f/*-3.000000e+38*/);
        float v84 = (((v81 - (int64_t)8) > (int64_t)0) ? ((v55).z * (v58).x) : -0x1.c363cbf21f28ap+127f/*-3.000000e+38*/);
        float v85 = (((v81 - (int64_t)9) > (int64_t)0) ? ((v55).w * (v58).y) : -0x1.c363cbf21f28ap+127f/*-3.000000e+38*/);
        float v86 = max(max(max(v82, v83), max(v84, v85)), v80);
        float v87 = __shfl_xor_sync((uint)4294967295, v86, 2);
        float v88 = max(v86, v87);
        float v89 = __shfl_xor_sync((uint)4294967295, v88, 1);
        float v90 = max(v88, v89);
        float v91 = exp2f((v80 - v90));
        float v92 = exp2f((v82 - v90));
        float v93 = exp2f((v83 - v90));
        float v94 = exp2f((v84 - v90));
        float v95 = exp2f((v85 - v90));
        r32_ptr[0] = v90;
        float v96 = r34_ptr[0];
        r34_ptr[0] = (((((v96 * v91) + v92) + v93) + v94) + v95);
        uint v97 = pack_half2((v92 * ((v59).x * 0x1.fcp+6f/*1.270000e+02*/)), (v93 * ((v59).y * 0x1.fcp+6f/*1.270000e+02*/)));
        uint v98 = pack_half2((v94 * ((v60).x * 0x1.fcp+6f/*1.270000e+02*/)), (v95 * ((v60).y * 0x1.fcp+6f/*1.270000e+02*/)));
        float4 v99 = make_float4(v72, v72, v91, v91);
        float4 v100 = r29_ptr[0];
        float4 __1;
          __1.x = (v100.x*v99.x);
          __1.y = (v100.y*v99.y);
          __1.z = (v100.z*v99.z);
          __1.w = (v100.w*v99.w);
        r29_ptr[0] = __1;
        mma_16x8x16((&(r29_ptr[0])), v78, v97, v79, v98, v48, v49);
        float4 v101 = r30_ptr[0];
        float4 __2;
          __2.x = (v101.x*v99.x);
          __2.y = (v101.y*v99.y);
          __2.z = (v101.z*v99.z);
          __2.w = (v101.w*v99.w);
        r30_ptr[0] = __2;
        mma_16x8x16((&(r30_ptr[0])), v78, v97, v79, v98, v50, v51);
      }
      float v102 = r33_ptr[0];
      float v103 = v102;
      float v104 = __shfl_xor_sync((uint)4294967295, v103, 2);
      float v105 = (v103 + v104);
      float v106 = __shfl_xor_sync((uint)4294967295, v105, 1);
      float v107 = (v105 + v106);
      if (v9 < (int64_t)2) {
        float4 v108 = r29_ptr[0];
        float v109 = ((v108).x * 0x1.020408p-7f/*7.874016e-03*/);
        float v110 = ((v108).y * 0x1.020408p-7f/*7.874016e-03*/);
        *(float2*)(partials + ((((((v5 * (int64_t)4) + v18) * (int64_t)16) + v12) * (int64_t)18) + ((int64_t)2 * v10))) = make_float2(v109, v110);
        float4 v112 = r30_ptr[0];
        float v113 = ((v112).x * 0x1.020408p-7f/*7.874016e-03*/);
        float v114 = ((v112).y * 0x1.020408p-7f/*7.874016e-03*/);
        *(float2*)(partials + ((((((v5 * (int64_t)4) + v18) * (int64_t)16) + v12) * (int64_t)18) + ((int64_t)8 + ((int64_t)2 * v10)))) = make_float2(v113, v114);
        if (v10 == (int64_t)0) {
          float v115 = r31_ptr[0];
          *(float2*)(partials + ((((((v5 * (int64_t)4) + v18) * (int64_t)16) + v12) * (int64_t)18) + (int64_t)16)) = make_float2(v115, v107);
        }
      }
    }
  }
}

extern "C" __global__ void __launch_bounds__(128) attend_9(int* __restrict__ rows, int* __restrict__ visible, float* __restrict__ partials, float* __restrict__ out, float* __restrict__ normalizers) {
  alignas(64) float r17_ptr[1];
  alignas(64) float r18_ptr[1];
  alignas(64) float r19_ptr[1];
  int v2 = rows[(int64_t)0];
  int64_t v3 = ((int64_t)v2);
  int64_t v4 = ((int64_t)((int)blockIdx.x));
  int64_t v5 = ((int64_t)((int)blockIdx.y));
  int64_t v6 = ((int64_t)((int)threadIdx.x));
  int64_t v7 = (v6 / (int64_t)32);
  int64_t v8 = (v6 % (int64_t)32);
  int64_t v9 = (v8 / (int64_t)4);
  int64_t v10 = (v8 % (int64_t)4);
  int64_t v11 = ((v4 * (int64_t)128) + v6);
  if ((v5 < v3) && (v11 < (int64_t)64)) {
    int v13 = visible[v5];
    int64_t v14 = ((int64_t)v13);
    int64_t v15 = ((v14 + (int64_t)15) / (int64_t)16);
    int64_t v16 = max(((v15 + (int64_t)15) / (int64_t)16), (int64_t)2);
    r17_ptr[0] = -0x1.93e5939a08ceap+99f/*-1.000000e+30*/;
    r18_ptr[0] = 0x0p+0f/*0.000000e+00*/;
    r19_ptr[0] = 0x0p+0f/*0.000000e+00*/;
    for (int64_t i20 = (int64_t)0; i20 < (((v15 + v16) - (int64_t)1) / v16); ++i20) {
      float v21 = r17_ptr[0];
      float2 v23 = *(float2*)(partials + ((((((v5 * (int64_t)4) + (v11 / (int64_t)16)) * (int64_t)16) + i20) * (int64_t)18) + (int64_t)16));
      r17_ptr[0] = max(v21, (v23).x);
      float v24 = r17_ptr[0];
      float v25 = exp2f((v21 - v24));
      float v26 = r17_ptr[0];
      float v27 = exp2f(((v23).x - v26));
      float v28 = r18_ptr[0];
      r18_ptr[0] = ((v28 * v25) + ((v23).y * v27));
      float v29 = r19_ptr[0];
      float v30 = partials[((((((v5 * (int64_t)4) + (v11 / (int64_t)16)) * (int64_t)16) + i20) * (int64_t)18) + (v11 % (int64_t)16))];
      r19_ptr[0] = ((v29 * v25) + (v30 * v27));
    }
    float v31 = r19_ptr[0];
    float v32 = r18_ptr[0];
    out[((v5 * (int64_t)64) + v11)] = (v31 / v32);
    float v34 = r17_ptr[0];
    float v35 = r18_ptr[0];
    float v36 = log2f(v35);
    normalizers[((v5 * (int64_t)4) + (v11 / (int64_t)16))] = (v34 + v36);
  }
}

extern "C" __global__ void __launch_bounds__(128) attend_10(int* __restrict__ rows, int* __restrict__ table_starts, int* __restrict__ visible, float* __restrict__ qkv, int* __restrict__ tables, uint* __restrict__ cache, float* __restrict__ out, float* __restrict__ normalizers) {
  alignas(64) float4 r49_ptr[1];
  alignas(64) float4 r50_ptr[1];
  alignas(64) float r51_ptr[1];
  alignas(64) float r52_ptr[1];
  alignas(64) float r53_ptr[1];
  alignas(64) float r54_ptr[1];
  alignas(64) float4 r72_ptr[1];
  alignas(64) float4 r73_ptr[1];
  int v2 = rows[(int64_t)0];
  int64_t v3 = ((int64_t)v2);
  int64_t v4 = ((int64_t)((int)blockIdx.x));
  int64_t v5 = ((int64_t)((int)blockIdx.y));
  int64_t v6 = ((int64_t)((int)threadIdx.x));
  int64_t v7 = (v6 / (int64_t)32);
  int64_t v8 = (v6 % (int64_t)32);
  int64_t v9 = (v8 / (int64_t)4);
  int64_t v10 = (v8 % (int64_t)4);
  int64_t v11 = ((v5 * (int64_t)32) + (v7 * (int64_t)8));
  int64_t v12 = (v4 * (int64_t)2);
  int64_t v13 = min((v3 - v11), (int64_t)8);
  for (int64_t i14 = (int64_t)0; i14 < v13; ++i14) {
    int v16 = table_starts[(v11 + i14)];
    int v17 = table_starts[(v11 + max((i14 - (int64_t)1), (int64_t)0))];
    if ((i14 == (int64_t)0) || (v16 != v17)) {
      int64_t v18 = (v11 + min((v9 / (int64_t)2), (v13 - (int64_t)1)));
      int64_t v19 = (v11 + min(((v9 + (int64_t)8) / (int64_t)2), (v13 - (int64_t)1)));
      int64_t v20 = (v12 + (v9 % (int64_t)2));
      int64_t v21 = (v12 + ((v9 + (int64_t)8) % (int64_t)2));
      int v22 = table_starts[v18];
      int v24 = visible[v18];
      int v25 = ((((v9 / (int64_t)2) < v13) && (v22 == v16)) ? v24 : 0);
      int v26 = table_starts[v19];
      int v27 = visible[v19];
      int v28 = (((((v9 + (int64_t)8) / (int64_t)2) < v13) && (v26 == v16)) ? v27 : 0);
      int v29 = max(v25, v28);
      int v30 = __shfl_xor_sync((uint)4294967295, v29, 16);
      int v31 = max(v29, v30);
      int v32 = __shfl_xor_sync((uint)4294967295, v31, 8);
      int v33 = max(v31, v32);
      int v34 = __shfl_xor_sync((uint)4294967295, v33, 4);
      int v35 = max(v33, v34);
      int v36 = __shfl_xor_sync((uint)4294967295, v35, 2);
      int v37 = max(v35, v36);
      int v38 = __shfl_xor_sync((uint)4294967295, v37, 1);
      int v39 = max(v37, v38);
      float2 v41 = *(float2*)(qkv + (((v18 * (int64_t)128) + (v20 * (int64_t)16)) + ((int64_t)2 * v10)));
      uint v42 = pack_half2(min(max(((v41).x * 0x1.71547652b82fep-2f/*3.606738e-01*/), -0x1.ffcp+15f/*-6.550400e+04*/), 0x1.ffcp+15f/*6.550400e+04*/), min(max(((v41).y * 0x1.71547652b82fep-2f/*3.606738e-01*/), -0x1.ffcp+15f/*-6.550400e+04*/), 0x1.ffcp+15f/*6.550400e+04*/));
      float2 v43 = *(float2*)(qkv + (((v19 * (int64_t)128) + (v21 * (int64_t)16)) + ((int64_t)2 * v10)));
      uint v44 = pack_half2(min(max(((v43).x * 0x1.71547652b82fep-2f/*3.606738e-01*/), -0x1.ffcp+15f/*-6.550400e+04*/), 0x1.ffcp+15f/*6.550400e+04*/), min(max(((v43).y * 0x1.71547652b82fep-2f/*3.606738e-01*/), -0x1.ffcp+15f/*-6.550400e+04*/), 0x1.ffcp+15f/*6.550400e+04*/));
      float2 v45 = *(float2*)(qkv + (((v18 * (int64_t)128) + (v20 * (int64_t)16)) + ((int64_t)8 + ((int64_t)2 * v10))));
      uint v46 = pack_half2(min(max(((v45).x * 0x1.71547652b82fep-2f/*3.606738e-01*/), -0x1.ffcp+15f/*-6.550400e+04*/), 0x1.ffcp+15f/*6.550400e+04*/), min(max(((v45).y * 0x1.71547652b82fep-2f/*3.606738e-01*/), -0x1.ffcp+15f/*-6.550400e+04*/), 0x1.ffcp+15f/*6.550400e+04*/));
      float2 v47 = *(float2*)(qkv + (((v19 * (int64_t)128) + (v21 * (int64_t)16)) + ((int64_t)8 + ((int64_t)2 * v10))));
      uint v48 = pack_half2(min(max(((v47).x * 0x1.71547652b82fep-2f/*3.606738e-01*/), -0x1.ffcp+15f/*-6.550400e+04*/), 0x1.ffcp+15f/*6.550400e+04*/), min(max(((v47).y * 0x1.71547652b82fep-2f/*3.606738e-01*/), -0x1.ffcp+15f/*-6.550400e+04*/), 0x1.ffcp+15f/*6.550400e+04*/));
      r49_ptr[0] = make_float4(0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/);
      r50_ptr[0] = make_float4(0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/);
      r51_ptr[0] = -0x1.93e5939a08ceap+99f/*-1.000000e+30*/;
      r52_ptr[0] = -0x1.93e5939a08ceap+99f/*-1.000000e+30*/;
      r53_ptr[0] = 0x0p+0f/*0.000000e+00*/;
      r54_ptr[0] = 0x0p+0f/*0.000000e+00*/;
      int v55 = visible[(v11 + i14)];
      int v56 = table_starts[(v11 + i14)];
      for (int64_t i57 = (int64_t)0; i57 < ((((int64_t)v39) + (int64_t)15) / (int64_t)16); ++i57) {
        int64_t v58 = i57;
        int v60 = tables[(((int64_t)v56) + v58)];
        uint2 v62 = *(uint2*)(cache + (((((int64_t)v60) * (int64_t)320) + ((v12 / (int64_t)2) * (int64_t)160)) + ((int64_t)2 * v8)));
        uint2 v63 = *(uint2*)(cache + ((((((int64_t)v60) * (int64_t)320) + ((v12 / (int64_t)2) * (int64_t)160)) + ((int64_t)2 * v8)) + (int64_t)64));
        uint v64 = subtract_half2(((((v62).x >> (uint)0) & (uint)16711935) | (uint)1677747200), (uint)1686135936);
        uint v65 = subtract_half2(((((v62).x >> (uint)8) & (uint)16711935) | (uint)1677747200), (uint)1686135936);
        uint v66 = subtract_half2(((((v62).y >> (uint)0) & (uint)16711935) | (uint)1677747200), (uint)1686135936);
        uint v67 = subtract_half2(((((v62).y >> (uint)8) & (uint)16711935) | (uint)1677747200), (uint)1686135936);
        uint v68 = subtract_half2(((((v63).x >> (uint)0) & (uint)16711935) | (uint)1677747200), (uint)1686135936);
        uint v69 = subtract_half2(((((v63).x >> (uint)8) & (uint)16711935) | (uint)1677747200), (uint)1686135936);
        uint v70 = subtract_half2(((((v63).y >> (uint)0) & (uint)16711935) | (uint)1677747200), (uint)1686135936);
        uint v71 = subtract_half2(((((v63).y >> (uint)8) & (uint)16711935) | (uint)1677747200), (uint)1686135936);
        r72_ptr[0] = make_float4(0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/);
        r73_ptr[0] = make_float4(0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/);
        mma_16x8x16((&(r72_ptr[0])), v42, v44, v46, v48, v64, v65);
        mma_16x8x16((&(r73_ptr[0])), v42, v44, v46, v48, v66, v67);
        float4 v74 = r72_ptr[0];
        float4 v75 = r73_ptr[0];
        float2 v77 = *(float2*)(((float*)cache) + ((((((int64_t)v60) * (int64_t)320) + ((v12 / (int64_t)2) * (int64_t)160)) + (int64_t)128) + ((int64_t)2 * v10)));
        float2 v78 = *(float2*)(((float*)cache) + (((((((int64_t)v60) * (int64_t)320) + ((v12 / (int64_t)2) * (int64_t)160)) + (int64_t)128) + ((int64_t)2 * v10)) + (int64_t)8));
        float2 v79 = *(float2*)(((float*)cache) + (((((((int64_t)v60) * (int64_t)320) + ((v12 / (int64_t)2) * (int64_t)160)) + (int64_t)128) + ((int64_t)2 * v10)) + (int64_t)16));
        float2 v80 = *(float2*)(((float*)cache) + (((((((int64_t)v60) * (int64_t)320) + ((v12 / (int64_t)2) * (int64_t)160)) + (int64_t)128) + ((int64_t)2 * v10)) + (int64_t)24));
        float v81 = r51_ptr[0];
        int64_t v82 = ((((int64_t)v25) - (v58 * (int64_t)16)) - ((int64_t)2 * v10));
        float v83 = ((v82 > (int64_t)0) ? ((v74).x * (v77).x) : -0x1.c363cbf21f28ap+127f/*-3.000000e+38*/);
        float v84 = (((v82 - (int64_t)1) > (int64_t)0) ? ((v74).y * (v77).y) : -0x1.c363cbf21f28ap+127f/*-3.000000e+38*/);
        float v85 = (((v82 - (int64_t)8) > (int64_t)0) ? ((v75).x * (v78).x) : -0x1.c363cbf21f28ap+127f/*-3.000000e+38*/);
        float v86 = (((v82 - (int64_t)9) > (int64_t)0) ? ((v75).y * (v78).y) : -0x1.c363cbf21f28ap+127f/*-3.000000e+38*/);
        float v87 = max(max(max(v83, v84), max(v85, v86)), v81);
        float v88 = __shfl_xor_sync((uint)4294967295, v87, 2);
        float v89 = max(v87, v88);
        float v90 = __shfl_xor_sync((uint)4294967295, v89, 1);
        float v91 = max(v89, v90);
        float v92 = exp2f((v81 - v91));
        float v93 = exp2f((v83 - v91));
        float v94 = exp2f((v84 - v91));
        float v95 = exp2f((v85 - v91));
        float v96 = exp2f((v86 - v91));
        r51_ptr[0] = v91;
        float v97 = r53_ptr[0];
        r53_ptr[0] = (((((v97 * v92) + v93) + v94) + v95) + v96);
        uint v98 = pack_half2((v93 * ((v79).x * 0x1.fcp+6f/*1.270000e+02*/)), (v94 * ((v79).y * 0x1.fcp+6f/*1.270000e+02*/)));
        uint v99 = pack_half2((v95 * ((v80).x * 0x1.fcp+6f/*1.270000e+02*/)), (v96 * ((v80).y * 0x1.fcp+6f/*1.270000e+02*/)));
        float v100 = r52_ptr[0];
        int64_t v101 = ((((int64_t)v28) - (v58 * (int64_t)16)) - ((int64_t)2 * v10));
        float v102 = ((v101 > (int64_t)0) ? ((v74).z * (v77).x) : -0x1.c363cbf21f28ap+127f/*-3.000000e+38*/);
        float v103 = (((v101 - (int64_t)1) > (int64_t)0) ? ((v74).w * (v77).y) : -0x1.c363cbf21f28ap+127f/*-3.000000e+38*/);
        float v104 = (((v101 - (int64_t)8) > (int64_t)0) ? ((v75).z * (v78).x) : -0x1.c363cbf21f28ap+127f/*-3.000000e+38*/);
        float v105 = (((v101 - (int64_t)9) > (int64_t)0) ? ((v75).w * (v78).y) : -0x1.c363cbf21f28ap+127f/*-3.000000e+38*/);
        float v106 = max(max(max(v102, v103), max(v104, v105)), v100);
        float v107 = __shfl_xor_sync((uint)4294967295, v106, 2);
        float v108 = max(v106, v107);
        float v109 = __shfl_xor_sync((uint)4294967295, v108, 1);
        float v110 = max(v108, v109);
        float v111 = exp2f((v100 - v110));
        float v112 = exp2f((v102 - v110));
        float v113 = exp2f((v103 - v110));
        float v114 = exp2f((v104 - v110));
        float v115 = exp2f((v105 - v110));
        r52_ptr[0] = v110;
        float v116 = r54_ptr[0];
        r54_ptr[0] = (((((v116 * v111) + v112) + v113) + v114) + v115);
        uint v117 = pack_half2((v112 * ((v79).x * 0x1.fcp+6f/*1.270000e+02*/)), (v113 * ((v79).y * 0x1.fcp+6f/*1.270000e+02*/)));
        uint v118 = pack_half2((v114 * ((v80).x * 0x1.fcp+6f/*1.270000e+02*/)), (v115 * ((v80).y * 0x1.fcp+6f/*1.270000e+02*/)));
        float4 v119 = make_float4(v92, v92, v111, v111);
        float4 v120 = r49_ptr[0];
        float4 __1;
          __1.x = (v120.x*v119.x);
          __1.y = (v120.y*v119.y);
          __1.z = (v120.z*v119.z);
          __1.w = (v120.w*v119.w);
        r49_ptr[0] = __1;
        mma_16x8x16((&(r49_ptr[0])), v98, v117, v99, v118, v68, v69);
        float4 v121 = r50_ptr[0];
        float4 __2;
          __2.x = (v121.x*v119.x);
          __2.y = (v121.y*v119.y);
          __2.z = (v121.z*v119.z);
          __2.w = (v121.w*v119.w);
        r50_ptr[0] = __2;
        mma_16x8x16((&(r50_ptr[0])), v98, v117, v99, v118, v70, v71);
      }
      float v122 = r53_ptr[0];
      float v123 = v122;
      float v124 = __shfl_xor_sync((uint)4294967295, v123, 2);
      float v125 = (v123 + v124);
      float v126 = __shfl_xor_sync((uint)4294967295, v125, 1);
      float v127 = (v125 + v126);
      if (v25 > 0) {
        float v128 = (0x1p+0f/*1.000000e+00*/ / v127);
        float4 v129 = r49_ptr[0];
        float v130 = ((v129).x * (v128 * 0x1.0204081020408p-7f/*7.874016e-03*/));
        float v131 = ((v129).y * (v128 * 0x1.0204081020408p-7f/*7.874016e-03*/));
        *(float2*)(out + (((v18 * (int64_t)64) + (v20 * (int64_t)16)) + ((int64_t)2 * v10))) = make_float2(v130, v131);
        float4 v133 = r50_ptr[0];
        float v134 = ((v133).x * (v128 * 0x1.0204081020408p-7f/*7.874016e-03*/));
        float v135 = ((v133).y * (v128 * 0x1.0204081020408p-7f/*7.874016e-03*/));
        *(float2*)(out + (((v18 * (int64_t)64) + (v20 * (int64_t)16)) + ((int64_t)8 + ((int64_t)2 * v10)))) = make_float2(v134, v135);
        float v136 = r51_ptr[0];
        float v137 = log2f(v127);
        normalizers[((v18 * (int64_t)4) + v20)] = (v136 + v137);
      }
      float v139 = r54_ptr[0];
      float v140 = v139;
      float v141 = __shfl_xor_sync((uint)4294967295, v140, 2);
      float v142 = (v140 + v141);
      float v143 = __shfl_xor_sync((uint)4294967295, v142, 1);
      float v144 = (v142 + v143);
      if (v28 > 0) {
        float v145 = (0x1p+0f/*1.000000e+00*/ / v144);
        float4 v146 = r49_ptr[0];
        float v147 = ((v146).z * (v145 * 0x1.0204081020408p-7f/*7.874016e-03*/));
        float v148 = ((v146).w * (v145 * 0x1.0204081020408p-7f/*7.874016e-03*/));
        *(float2*)(out + (((v19 * (int64_t)64) + (v21 * (int64_t)16)) + ((int64_t)2 * v10))) = make_float2(v147, v148);
        float4 v149 = r50_ptr[0];
        float v150 = ((v149).z * (v145 * 0x1.0204081020408p-7f/*7.874016e-03*/));
        float v151 = ((v149).w * (v145 * 0x1.0204081020408p-7f/*7.874016e-03*/));
        *(float2*)(out + (((v19 * (int64_t)64) + (v21 * (int64_t)16)) + ((int64_t)8 + ((int64_t)2 * v10)))) = make_float2(v150, v151);
        float v152 = r52_ptr[0];
        float v153 = log2f(v144);
        normalizers[((v19 * (int64_t)4) + v21)] = (v152 + v153);
      }
    }
  }
}

extern "C" __global__ void __launch_bounds__(128) weigh_11(int* __restrict__ rows, int* __restrict__ entries, float* __restrict__ qkv, uchar* __restrict__ cache, int* __restrict__ visible, float* __restrict__ normalizers, float* __restrict__ out) {
  alignas(64) float r18_ptr[1];
  alignas(64) float r23_ptr[1];
  int v2 = rows[(int64_t)0];
  int64_t v3 = ((int64_t)v2);
  int64_t v4 = ((int64_t)((int)blockIdx.x));
  int64_t v5 = ((int64_t)((int)blockIdx.y));
  int64_t v6 = ((int64_t)((int)threadIdx.x));
  int64_t v7 = (v6 / (int64_t)32);
  int64_t v8 = (v6 % (int64_t)32);
  int64_t v9 = (v8 / (int64_t)4);
  int64_t v10 = (v8 % (int64_t)4);
  int64_t v11 = ((v4 * (int64_t)128) + v6);
  if ((v5 < v3) && (v11 < (int64_t)512)) {
    int v13 = entries[((int64_t)4 * v5)];
    int v14 = entries[(((int64_t)4 * v5) + (int64_t)1)];
    int v15 = entries[(((int64_t)4 * v5) + (int64_t)2)];
    int v16 = entries[(((int64_t)4 * v5) + (int64_t)3)];
    int64_t v17 = (v11 / (int64_t)32);
    r18_ptr[0] = 0x0p+0f/*0.000000e+00*/;
    for (int64_t i19 = (int64_t)0; i19 < (((((int64_t)v16) * (int64_t)4) + (int64_t)31) / (int64_t)32); ++i19) {
      int64_t v20 = (((i19 * (int64_t)32) + v8) / (int64_t)4);
      int64_t v21 = (((i19 * (int64_t)32) + v8) % (int64_t)4);
      if (v20 < ((int64_t)v16)) {
        int64_t v22 = (((int64_t)v15) + v20);
        r23_ptr[0] = 0x0p+0f/*0.000000e+00*/;
        for (int64_t i24 = (int64_t)0; i24 < (int64_t)16; ++i24) {
          float v25 = r23_ptr[0];
          float v27 = qkv[(((v22 * (int64_t)128) + (v21 * (int64_t)16)) + i24)];
          uchar v29 = cache[((((((((int64_t)v13) * (int64_t)16) + v17) / (int64_t)16) * (int64_t)1280) + (((v21 / (int64_t)2) % (int64_t)2) * (int64_t)640)) + (((i24 / (int64_t)16) * (int64_t)256) + ((((v21 / (int64_t)2) / (int64_t)2) > (int64_t)0) ? ((int64_t)256 + (((((((i24 % (int64_t)16) & (int64_t)7) * (int64_t)4) + (((((((int64_t)v13) * (int64_t)16) + v17) % (int64_t)16) & (int64_t)7) >> (int64_t)1)) * (int64_t)8) + (((i24 % (int64_t)16) >> (int64_t)3) * (int64_t)4)) + ((((((((int64_t)v13) * (int64_t)16) + v17) % (int64_t)16) & (int64_t)1) * (int64_t)2) + ((((((int64_t)v13) * (int64_t)16) + v17) % (int64_t)16) >> (int64_t)3)))) : (((((((((((int64_t)v13) * (int64_t)16) + v17) % (int64_t)16) & (int64_t)7) * (int64_t)4) + (((i24 % (int64_t)16) & (int64_t)7) >> (int64_t)1)) * (int64_t)8) + (((((((int64_t)v13) * (int64_t)16) + v17) % (int64_t)16) >> (int64_t)3) * (int64_t)4)) + ((((i24 % (int64_t)16) & (int64_t)1) * (int64_t)2) + ((i24 % (int64_t)16) >> (int64_t)3))))))];
          float v31 = ((float*)cache)[(((((((((int64_t)v13) * (int64_t)16) + v17) / (int64_t)16) * (int64_t)320) + (((v21 / (int64_t)2) % (int64_t)2) * (int64_t)160)) + (int64_t)128) + ((((v21 / (int64_t)2) / (int64_t)2) * (int64_t)16) + (((((int64_t)v13) * (int64_t)16) + v17) % (int64_t)16)))];
          r23_ptr[0] = (v25 + (v27 * ((((float)v29) - 0x1p+7f/*1.280000e+02*/) * v31)));
        }
        int v33 = visible[v22];
        int64_t v34 = ((((int64_t)v33) - ((int64_t)v14)) - v17);
        float v35 = r23_ptr[0];
        float v36 = ((v34 > (int64_t)0) ? (v35 * 0x1.71547652b82fep-2f/*3.606738e-01*/) : -0x1.c363cbf21f28ap+127f/*-3.000000e+38*/);
        float v38 = normalizers[((v22 * (int64_t)4) + v21)];
        float v39 = r18_ptr[0];
        float v40 = exp2f((v36 - v38));
        r18_ptr[0] = (v39 + v40);
      }
    }
    float v41 = r18_ptr[0];
    float v42 = v41;
    float v43 = __shfl_xor_sync((uint)4294967295, v42, 16);
    float v44 = (v42 + v43);
    float v45 = __shfl_xor_sync((uint)4294967295, v44, 8);
    float v46 = (v44 + v45);
    float v47 = __shfl_xor_sync((uint)4294967295, v46, 4);
    float v48 = (v46 + v47);
    float v49 = __shfl_xor_sync((uint)4294967295, v48, 2);
    float v50 = (v48 + v49);
    float v51 = __shfl_xor_sync((uint)4294967295, v50, 1);
    float v52 = (v50 + v51);
    if (v8 == (int64_t)0) {
      float v54 = out[((v5 * (int64_t)16) + v17)];
      out[((v5 * (int64_t)16) + v17)] = (v54 + v52);
    }
  }
}

extern "C" __global__ void __launch_bounds__(128) prepare_12(int* __restrict__ rows, float* __restrict__ x, uint* __restrict__ out) {
  int v2 = rows[(int64_t)0];
  int64_t v3 = ((int64_t)v2);
  int64_t v4 = ((int64_t)((int)blockIdx.x));
  int64_t v5 = ((int64_t)((int)blockIdx.y));
  int64_t v6 = ((int64_t)((int)threadIdx.x));
  int64_t v7 = (v6 / (int64_t)32);
  int64_t v8 = (v6 % (int64_t)32);
  int64_t v9 = (v8 / (int64_t)4);
  int64_t v10 = (v8 % (int64_t)4);
  int64_t v11 = ((v4 * (int64_t)128) + v6);
  if ((v5 < v3) && (v11 < (int64_t)16)) {
    float4 v13 = *(float4*)(x + ((v5 * (int64_t)64) + ((int64_t)4 * v11)));
    uint v14 = pack_half2(min(max((v13).x, -0x1.ffcp+15f/*-6.550400e+04*/), 0x1.ffcp+15f/*6.550400e+04*/), min(max((v13).z, -0x1.ffcp+15f/*-6.550400e+04*/), 0x1.ffcp+15f/*6.550400e+04*/));
    uint v15 = pack_half2(min(max((v13).y, -0x1.ffcp+15f/*-6.550400e+04*/), 0x1.ffcp+15f/*6.550400e+04*/), min(max((v13).w, -0x1.ffcp+15f/*-6.550400e+04*/), 0x1.ffcp+15f/*6.550400e+04*/));
    *(uint2*)(out + (((((v5 / (int64_t)8) * (int64_t)2) + (((int64_t)4 * v11) / (int64_t)32)) * (int64_t)128) + ((((v5 % (int64_t)8) * (int64_t)32) + (((int64_t)4 * v11) % (int64_t)32)) >> (int64_t)1))) = make_uint2(v14, v15);
  }
}

extern "C" __global__ void __launch_bounds__(256, 3) linear_13(int* __restrict__ rows, uchar* __restrict__ matrix, uint* __restrict__ x, float* __restrict__ out) {
  alignas(64) float4 r15_ptr[1];
  alignas(64) float4 r16_ptr[1];
  __shared__ alignas(64) float array114_ptr[1792];
  int v2 = rows[(int64_t)0];
  int64_t v3 = ((int64_t)v2);
  int64_t v4 = ((int64_t)((int)blockIdx.x));
  int64_t v5 = ((int64_t)((int)blockIdx.y));
  int64_t v6 = ((int64_t)((int)threadIdx.x));
  int64_t v7 = (v6 / (int64_t)32);
  int64_t v8 = (v6 % (int64_t)32);
  int64_t v9 = (v8 / (int64_t)4);
  int64_t v10 = (v8 % (int64_t)4);
  int64_t v11 = (v7 / (int64_t)8);
  int64_t v12 = (v7 % (int64_t)8);
  int64_t v13 = (v4 + v11);
  int64_t v14 = (v5 * (int64_t)8);
  if ((v14 < v3) && (v13 < (int64_t)2)) {
    r15_ptr[0] = make_float4(0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/);
    r16_ptr[0] = make_float4(0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/);
    int64_t v17 = ((v3 - (int64_t)1) / (int64_t)8);
    int64_t v18 = min(v5, v17);
    for (int64_t i19 = (int64_t)0; i19 < (int64_t)1; ++i19) {
      int64_t v20 = (((i19 * (int64_t)2) * (int64_t)8) + v12);
      int64_t v21 = ((((i19 * (int64_t)2) + (int64_t)1) * (int64_t)8) + v12);
      int64_t v22 = min(v20, (int64_t)1);
      int64_t v23 = min(v21, (int64_t)1);
      uint2 v25 = *(uint2*)(((uint*)matrix) + ((((v13 * (int64_t)2176) + (v22 * (int64_t)1088)) >> (int64_t)2) + ((int64_t)2 * v9)));
      uint4 v26 = *(uint4*)(((uint*)matrix) + ((((v13 * (int64_t)2176) + (v22 * (int64_t)1088)) >> (int64_t)2) + (((int64_t)16 + ((v10 * (int64_t)2) * (int64_t)32)) + ((int64_t)4 * v9))));
      uint4 v27 = *(uint4*)(((uint*)matrix) + (((((v13 * (int64_t)2176) + (v22 * (int64_t)1088)) >> (int64_t)2) + (((int64_t)16 + ((v10 * (int64_t)2) * (int64_t)32)) + ((int64_t)4 * v9))) + (int64_t)32));
      uint2 v28 = *(uint2*)(((uint*)matrix) + ((((v13 * (int64_t)2176) + (v23 * (int64_t)1088)) >> (int64_t)2) + ((int64_t)2 * v9)));
      uint4 v29 = *(uint4*)(((uint*)matrix) + ((((v13 * (int64_t)2176) + (v23 * (int64_t)1088)) >> (int64_t)2) + (((int64_t)16 + ((v10 * (int64_t)2) * (int64_t)32)) + ((int64_t)4 * v9))));
      uint4 v30 = *(uint4*)(((uint*)matrix) + (((((v13 * (int64_t)2176) + (v23 * (int64_t)1088)) >> (int64_t)2) + (((int64_t)16 + ((v10 * (int64_t)2) * (int64_t)32)) + ((int64_t)4 * v9))) + (int64_t)32));
      uint v31 = ((((v25).x >> (uint)0) & (uint)65535) * (uint)65537);
      uint v32 = subtract_half2(((((v26).x >> (uint)0) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v33 = multiply_half2(v32, v31);
      uint v34 = subtract_half2(((((v26).x >> (uint)8) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v35 = multiply_half2(v34, v31);
      uint v36 = subtract_half2(((((v27).x >> (uint)0) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v37 = multiply_half2(v36, v31);
      uint v38 = subtract_half2(((((v27).x >> (uint)8) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v39 = multiply_half2(v38, v31);
      uint v40 = ((((v25).x >> (uint)16) & (uint)65535) * (uint)65537);
      uint v41 = subtract_half2(((((v26).y >> (uint)0) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v42 = multiply_half2(v41, v40);
      uint v43 = subtract_half2(((((v26).y >> (uint)8) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v44 = multiply_half2(v43, v40);
      uint v45 = subtract_half2(((((v27).y >> (uint)0) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v46 = multiply_half2(v45, v40);
      uint v47 = subtract_half2(((((v27).y >> (uint)8) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v48 = multiply_half2(v47, v40);
      uint v49 = ((((v25).y >> (uint)0) & (uint)65535) * (uint)65537);
      uint v50 = subtract_half2(((((v26).z >> (uint)0) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v51 = multiply_half2(v50, v49);
      uint v52 = subtract_half2(((((v26).z >> (uint)8) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v53 = multiply_half2(v52, v49);
      uint v54 = subtract_half2(((((v27).z >> (uint)0) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v55 = multiply_half2(v54, v49);
      uint v56 = subtract_half2(((((v27).z >> (uint)8) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v57 = multiply_half2(v56, v49);
      uint v58 = ((((v25).y >> (uint)16) & (uint)65535) * (uint)65537);
      uint v59 = subtract_half2(((((v26).w >> (uint)0) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v60 = multiply_half2(v59, v58);
      uint v61 = subtract_half2(((((v26).w >> (uint)8) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v62 = multiply_half2(v61, v58);
      uint v63 = subtract_half2(((((v27).w >> (uint)0) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v64 = multiply_half2(v63, v58);
      uint v65 = subtract_half2(((((v27).w >> (uint)8) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v66 = multiply_half2(v65, v58);
      uint4 v68 = *(uint4*)(x + ((((v18 * (int64_t)2) + v22) * (int64_t)128) + ((int64_t)4 * v8)));
      uint v69 = ((v20 < (int64_t)2) ? (v68).x : (uint)0);
      uint v70 = ((v20 < (int64_t)2) ? (v68).y : (uint)0);
      uint v71 = ((v20 < (int64_t)2) ? (v68).z : (uint)0);
      uint v72 = ((v20 < (int64_t)2) ? (v68).w : (uint)0);
      mma_16x8x16((&(r15_ptr[0])), v33, v42, v35, v44, v69, v70);
      mma_16x8x16((&(r15_ptr[0])), v37, v46, v39, v48, v71, v72);
      mma_16x8x16((&(r16_ptr[0])), v51, v60, v53, v62, v69, v70);
      mma_16x8x16((&(r16_ptr[0])), v55, v64, v57, v66, v71, v72);
      uint v73 = ((((v28).x >> (uint)0) & (uint)65535) * (uint)65537);
      uint v74 = subtract_half2(((((v29).x >> (uint)0) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v75 = multiply_half2(v74, v73);
      uint v76 = subtract_half2(((((v29).x >> (uint)8) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v77 = multiply_half2(v76, v73);
      uint v78 = subtract_half2(((((v30).x >> (uint)0) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v79 = multiply_half2(v78, v73);
      uint v80 = subtract_half2(((((v30).x >> (uint)8) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v81 = multiply_half2(v80, v73);
      uint v82 = ((((v28).x >> (uint)16) & (uint)65535) * (uint)65537);
      uint v83 = subtract_half2(((((v29).y >> (uint)0) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v84 = multiply_half2(v83, v82);
      uint v85 = subtract_half2(((((v29).y >> (uint)8) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v86 = multiply_half2(v85, v82);
      uint v87 = subtract_half2(((((v30).y >> (uint)0) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v88 = multiply_half2(v87, v82);
      uint v89 = subtract_half2(((((v30).y >> (uint)8) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v90 = multiply_half2(v89, v82);
      uint v91 = ((((v28).y >> (uint)0) & (uint)65535) * (uint)65537);
      uint v92 = subtract_half2(((((v29).z >> (uint)0) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v93 = multiply_half2(v92, v91);
      uint v94 = subtract_half2(((((v29).z >> (uint)8) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v95 = multiply_half2(v94, v91);
      uint v96 = subtract_half2(((((v30).z >> (uint)0) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v97 = multiply_half2(v96, v91);
      uint v98 = subtract_half2(((((v30).z >> (uint)8) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v99 = multiply_half2(v98, v91);
      uint v100 = ((((v28).y >> (uint)16) & (uint)65535) * (uint)65537);
      uint v101 = subtract_half2(((((v29).w >> (uint)0) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v102 = multiply_half2(v101, v100);
      uint v103 = subtract_half2(((((v29).w >> (uint)8) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v104 = multiply_half2(v103, v100);
      uint v105 = subtract_half2(((((v30).w >> (uint)0) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v106 = multiply_half2(v105, v100);
      uint v107 = subtract_half2(((((v30).w >> (uint)8) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v108 = multiply_half2(v107, v100);
      uint4 v109 = *(uint4*)(x + ((((v18 * (int64_t)2) + v23) * (int64_t)128) + ((int64_t)4 * v8)));
      uint v110 = ((v21 < (int64_t)2) ? (v109).x : (uint)0);
      uint v111 = ((v21 < (int64_t)2) ? (v109).y : (uint)0);
      uint v112 = ((v21 < (int64_t)2) ? (v109).z : (uint)0);
      uint v113 = ((v21 < (int64_t)2) ? (v109).w : (uint)0);
      mma_16x8x16((&(r15_ptr[0])), v75, v84, v77, v86, v110, v111);
      mma_16x8x16((&(r15_ptr[0])), v79, v88, v81, v90, v112, v113);
      mma_16x8x16((&(r16_ptr[0])), v93, v102, v95, v104, v110, v111);
      mma_16x8x16((&(r16_ptr[0])), v97, v106, v99, v108, v112, v113);
    }
    if (v7 > (int64_t)0) {
      float4 v115 = r15_ptr[0];
      *(float4*)(array114_ptr + (((((v7 - (int64_t)1) * (int64_t)2) * (int64_t)32) + v8) * (int64_t)4)) = v115;
      float4 v116 = r16_ptr[0];
      *(float4*)(array114_ptr + ((((((v7 - (int64_t)1) * (int64_t)2) + (int64_t)1) * (int64_t)32) + v8) * (int64_t)4)) = v116;
    }
    __syncthreads();
    if (v7 == (int64_t)0) {
      for (int64_t i117 = (int64_t)0; i117 < (int64_t)7; ++i117) {
        float4 v118 = r15_ptr[0];
        float4 v119 = *(float4*)(array114_ptr + ((((i117 * (int64_t)2) * (int64_t)32) + v8) * (int64_t)4));
        float4 __1;
          __1.x = (v118.x+v119.x);
          __1.y = (v118.y+v119.y);
          __1.z = (v118.z+v119.z);
          __1.w = (v118.w+v119.w);
        r15_ptr[0] = __1;
        float4 v120 = r16_ptr[0];
        float4 v121 = *(float4*)(array114_ptr + (((((i117 * (int64_t)2) + (int64_t)1) * (int64_t)32) + v8) * (int64_t)4));
        float4 __2;
          __2.x = (v120.x+v121.x);
          __2.y = (v120.y+v121.y);
          __2.z = (v120.z+v121.z);
          __2.w = (v120.w+v121.w);
        r16_ptr[0] = __2;
      }
    }
    int64_t v122 = (v14 + ((int64_t)2 * v10));
    if ((v122 < v3) && (v12 == (int64_t)0)) {
      float4 v123 = r15_ptr[0];
      float4 v124 = r16_ptr[0];
      float4 v125 = make_float4((v123).x, (v123).z, (v124).x, (v124).z);
      float4 v126 = make_float4((v125).x, (v125).y, (v125).z, (v125).w);
      float4 v128 = *(float4*)(out + ((v122 * (int64_t)64) + ((v13 * (int64_t)32) + ((int64_t)4 * v9))));
      float4 __3;
        __3.x = (v128.x+v126.x);
        __3.y = (v128.y+v126.y);
        __3.z = (v128.z+v126.z);
        __3.w = (v128.w+v126.w);
      *(float4*)(out + ((v122 * (int64_t)64) + ((v13 * (int64_t)32) + ((int64_t)4 * v9)))) = __3;
    }
    int64_t v129 = ((v14 + ((int64_t)2 * v10)) + (int64_t)1);
    if ((v129 < v3) && (v12 == (int64_t)0)) {
      float4 v130 = r15_ptr[0];
      float4 v131 = r16_ptr[0];
      float4 v132 = make_float4((v130).y, (v130).w, (v131).y, (v131).w);
      float4 v133 = make_float4((v132).x, (v132).y, (v132).z, (v132).w);
      float4 v134 = *(float4*)(out + ((v129 * (int64_t)64) + ((v13 * (int64_t)32) + ((int64_t)4 * v9))));
      float4 __4;
        __4.x = (v134.x+v133.x);
        __4.y = (v134.y+v133.y);
        __4.z = (v134.z+v133.z);
        __4.w = (v134.w+v133.w);
      *(float4*)(out + ((v129 * (int64_t)64) + ((v13 * (int64_t)32) + ((int64_t)4 * v9)))) = __4;
    }
  }
}

extern "C" __global__ void __launch_bounds__(128) linear_14(int* __restrict__ rows, uchar* __restrict__ matrix, uint* __restrict__ x, float* __restrict__ out) {
  alignas(64) float4 r15_ptr[1];
  alignas(64) float4 r16_ptr[1];
  alignas(64) float4 r17_ptr[1];
  alignas(64) float4 r18_ptr[1];
  alignas(64) float4 r19_ptr[1];
  alignas(64) float4 r20_ptr[1];
  alignas(64) float4 r21_ptr[1];
  alignas(64) float4 r22_ptr[1];
  __shared__ alignas(64) float array92_ptr[3072];
  int v2 = rows[(int64_t)0];
  int64_t v3 = ((int64_t)v2);
  int64_t v4 = ((int64_t)((int)blockIdx.x));
  int64_t v5 = ((int64_t)((int)blockIdx.y));
  int64_t v6 = ((int64_t)((int)threadIdx.x));
  int64_t v7 = (v6 / (int64_t)32);
  int64_t v8 = (v6 % (int64_t)32);
  int64_t v9 = (v8 / (int64_t)4);
  int64_t v10 = (v8 % (int64_t)4);
  int64_t v11 = (v7 / (int64_t)4);
  int64_t v12 = (v7 % (int64_t)4);
  int64_t v13 = (v4 + v11);
  int64_t v14 = (v5 * (int64_t)32);
  if ((v14 < v3) && (v13 < (int64_t)2)) {
    r15_ptr[0] = make_float4(0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/);
    r16_ptr[0] = make_float4(0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/);
    r17_ptr[0] = make_float4(0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/);
    r18_ptr[0] = make_float4(0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/);
    r19_ptr[0] = make_float4(0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/);
    r20_ptr[0] = make_float4(0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/);
    r21_ptr[0] = make_float4(0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/);
    r22_ptr[0] = make_float4(0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/);
    int64_t v23 = ((v3 - (int64_t)1) / (int64_t)8);
    int64_t v24 = min((v5 * (int64_t)4), v23);
    int64_t v25 = min(((v5 * (int64_t)4) + (int64_t)1), v23);
    int64_t v26 = min(((v5 * (int64_t)4) + (int64_t)2), v23);
    int64_t v27 = min(((v5 * (int64_t)4) + (int64_t)3), v23);
    for (int64_t i28 = (int64_t)0; i28 < (int64_t)1; ++i28) {
      int64_t v29 = ((i28 * (int64_t)4) + v12);
      int64_t v30 = min(v29, (int64_t)1);
      uint2 v32 = *(uint2*)(((uint*)matrix) + ((((v13 * (int64_t)2176) + (v30 * (int64_t)1088)) >> (int64_t)2) + ((int64_t)2 * v9)));
      uint4 v33 = *(uint4*)(((uint*)matrix) + ((((v13 * (int64_t)2176) + (v30 * (int64_t)1088)) >> (int64_t)2) + (((int64_t)16 + ((v10 * (int64_t)2) * (int64_t)32)) + ((int64_t)4 * v9))));
      uint4 v34 = *(uint4*)(((uint*)matrix) + (((((v13 * (int64_t)2176) + (v30 * (int64_t)1088)) >> (int64_t)2) + (((int64_t)16 + ((v10 * (int64_t)2) * (int64_t)32)) + ((int64_t)4 * v9))) + (int64_t)32));
      uint v35 = ((((v32).x >> (uint)0) & (uint)65535) * (uint)65537);
      uint v36 = subtract_half2(((((v33).x >> (uint)0) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v37 = multiply_half2(v36, v35);
      uint v38 = subtract_half2(((((v33).x >> (uint)8) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v39 = multiply_half2(v38, v35);
      uint v40 = subtract_half2(((((v34).x >> (uint)0) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v41 = multiply_half2(v40, v35);
      uint v42 = subtract_half2(((((v34).x >> (uint)8) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v43 = multiply_half2(v42, v35);
      uint v44 = ((((v32).x >> (uint)16) & (uint)65535) * (uint)65537);
      uint v45 = subtract_half2(((((v33).y >> (uint)0) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v46 = multiply_half2(v45, v44);
      uint v47 = subtract_half2(((((v33).y >> (uint)8) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v48 = multiply_half2(v47, v44);
      uint v49 = subtract_half2(((((v34).y >> (uint)0) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v50 = multiply_half2(v49, v44);
      uint v51 = subtract_half2(((((v34).y >> (uint)8) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v52 = multiply_half2(v51, v44);
      uint v53 = ((((v32).y >> (uint)0) & (uint)65535) * (uint)65537);
      uint v54 = subtract_half2(((((v33).z >> (uint)0) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v55 = multiply_half2(v54, v53);
      uint v56 = subtract_half2(((((v33).z >> (uint)8) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v57 = multiply_half2(v56, v53);
      uint v58 = subtract_half2(((((v34).z >> (uint)0) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v59 = multiply_half2(v58, v53);
      uint v60 = subtract_half2(((((v34).z >> (uint)8) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v61 = multiply_half2(v60, v53);
      uint v62 = ((((v32).y >> (uint)16) & (uint)65535) * (uint)65537);
      uint v63 = subtract_half2(((((v33).w >> (uint)0) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v64 = multiply_half2(v63, v62);
      uint v65 = subtract_half2(((((v33).w >> (uint)8) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v66 = multiply_half2(v65, v62);
      uint v67 = subtract_half2(((((v34).w >> (uint)0) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v68 = multiply_half2(v67, v62);
      uint v69 = subtract_half2(((((v34).w >> (uint)8) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v70 = multiply_half2(v69, v62);
      uint4 v72 = *(uint4*)(x + ((((v24 * (int64_t)2) + v30) * (int64_t)128) + ((int64_t)4 * v8)));
      uint v73 = ((v29 < (int64_t)2) ? (v72).x : (uint)0);
      uint v74 = ((v29 < (int64_t)2) ? (v72).y : (uint)0);
      uint v75 = ((v29 < (int64_t)2) ? (v72).z : (uint)0);
      uint v76 = ((v29 < (int64_t)2) ? (v72).w : (uint)0);
      mma_16x8x16((&(r15_ptr[0])), v37, v46, v39, v48, v73, v74);
      mma_16x8x16((&(r15_ptr[0])), v41, v50, v43, v52, v75, v76);
      mma_16x8x16((&(r19_ptr[0])), v55, v64, v57, v66, v73, v74);
      mma_16x8x16((&(r19_ptr[0])), v59, v68, v61, v70, v75, v76);
      uint4 v77 = *(uint4*)(x + ((((v25 * (int64_t)2) + v30) * (int64_t)128) + ((int64_t)4 * v8)));
      uint v78 = ((v29 < (int64_t)2) ? (v77).x : (uint)0);
      uint v79 = ((v29 < (int64_t)2) ? (v77).y : (uint)0);
      uint v80 = ((v29 < (int64_t)2) ? (v77).z : (uint)0);
      uint v81 = ((v29 < (int64_t)2) ? (v77).w : (uint)0);
      mma_16x8x16((&(r16_ptr[0])), v37, v46, v39, v48, v78, v79);
      mma_16x8x16((&(r16_ptr[0])), v41, v50, v43, v52, v80, v81);
      mma_16x8x16((&(r20_ptr[0])), v55, v64, v57, v66, v78, v79);
      mma_16x8x16((&(r20_ptr[0])), v59, v68, v61, v70, v80, v81);
      uint4 v82 = *(uint4*)(x + ((((v26 * (int64_t)2) + v30) * (int64_t)128) + ((int64_t)4 * v8)));
      uint v83 = ((v29 < (int64_t)2) ? (v82).x : (uint)0);
      uint v84 = ((v29 < (int64_t)2) ? (v82).y : (uint)0);
      uint v85 = ((v29 < (int64_t)2) ? (v82).z : (uint)0);
      uint v86 = ((v29 < (int64_t)2) ? (v82).w : (uint)0);
      mma_16x8x16((&(r17_ptr[0])), v37, v46, v39, v48, v83, v84);
      mma_16x8x16((&(r17_ptr[0])), v41, v50, v43, v52, v85, v86);
      mma_16x8x16((&(r21_ptr[0])), v55, v64, v57, v66, v83, v84);
      mma_16x8x16((&(r21_ptr[0])), v59, v68, v61, v70, v85, v86);
      uint4 v87 = *(uint4*)(x + ((((v27 * (int64_t)2) + v30) * (int64_t)128) + ((int64_t)4 * v8)));
      uint v88 = ((v29 < (int64_t)2) ? (v87).x : (uint)0);
      uint v89 = ((v29 < (int64_t)2) ? (v87).y : (uint)0);
      uint v90 = ((v29 < (int64_t)2) ? (v87).z : (uint)0);
      uint v91 = ((v29 < (int64_t)2) ? (v87).w : (uint)0);
      mma_16x8x16((&(r18_ptr[0])), v37, v46, v39, v48, v88, v89);
      mma_16x8x16((&(r18_ptr[0])), v41, v50, v43, v52, v90, v91);
      mma_16x8x16((&(r22_ptr[0])), v55, v64, v57, v66, v88, v89);
      mma_16x8x16((&(r22_ptr[0])), v59, v68, v61, v70, v90, v91);
    }
    if (v7 > (int64_t)0) {
      float4 v93 = r15_ptr[0];
      *(float4*)(array92_ptr + (((((v7 - (int64_t)1) * (int64_t)8) * (int64_t)32) + v8) * (int64_t)4)) = v93;
      float4 v94 = r16_ptr[0];
      *(float4*)(array92_ptr + ((((((v7 - (int64_t)1) * (int64_t)8) + (int64_t)1) * (int64_t)32) + v8) * (int64_t)4)) = v94;
      float4 v95 = r17_ptr[0];
      *(float4*)(array92_ptr + ((((((v7 - (int64_t)1) * (int64_t)8) + (int64_t)2) * (int64_t)32) + v8) * (int64_t)4)) = v95;
      float4 v96 = r18_ptr[0];
      *(float4*)(array92_ptr + ((((((v7 - (int64_t)1) * (int64_t)8) + (int64_t)3) * (int64_t)32) + v8) * (int64_t)4)) = v96;
      float4 v97 = r19_ptr[0];
      *(float4*)(array92_ptr + ((((((v7 - (int64_t)1) * (int64_t)8) + (int64_t)4) * (int64_t)32) + v8) * (int64_t)4)) = v97;
      float4 v98 = r20_ptr[0];
      *(float4*)(array92_ptr + ((((((v7 - (int64_t)1) * (int64_t)8) + (int64_t)5) * (int64_t)32) + v8) * (int64_t)4)) = v98;
      float4 v99 = r21_ptr[0];
      *(float4*)(array92_ptr + ((((((v7 - (int64_t)1) * (int64_t)8) + (int64_t)6) * (int64_t)32) + v8) * (int64_t)4)) = v99;
      float4 v100 = r22_ptr[0];
      *(float4*)(array92_ptr + ((((((v7 - (int64_t)1) * (int64_t)8) + (int64_t)7) * (int64_t)32) + v8) * (int64_t)4)) = v100;
    }
    __syncthreads();
    if (v7 == (int64_t)0) {
      for (int64_t i101 = (int64_t)0; i101 < (int64_t)3; ++i101) {
        float4 v102 = r15_ptr[0];
        float4 v103 = *(float4*)(array92_ptr + ((((i101 * (int64_t)8) * (int64_t)32) + v8) * (int64_t)4));
        float4 __1;
          __1.x = (v102.x+v103.x);
          __1.y = (v102.y+v103.y);
          __1.z = (v102.z+v103.z);
          __1.w = (v102.w+v103.w);
        r15_ptr[0] = __1;
        float4 v104 = r16_ptr[0];
        float4 v105 = *(float4*)(array92_ptr + (((((i101 * (int64_t)8) + (int64_t)1) * (int64_t)32) + v8) * (int64_t)4));
        float4 __2;
          __2.x = (v104.x+v105.x);
          __2.y = (v104.y+v105.y);
          __2.z = (v104.z+v105.z);
          __2.w = (v104.w+v105.w);
        r16_ptr[0] = __2;
        float4 v106 = r17_ptr[0];
        float4 v107 = *(float4*)(array92_ptr + (((((i101 * (int64_t)8) + (int64_t)2) * (int64_t)32) + v8) * (int64_t)4));
        float4 __3;
          __3.x = (v106.x+v107.x);
          __3.y = (v106.y+v107.y);
          __3.z = (v106.z+v107.z);
          __3.w = (v106.w+v107.w);
        r17_ptr[0] = __3;
        float4 v108 = r18_ptr[0];
        float4 v109 = *(float4*)(array92_ptr + (((((i101 * (int64_t)8) + (int64_t)3) * (int64_t)32) + v8) * (int64_t)4));
        float4 __4;
          __4.x = (v108.x+v109.x);
          __4.y = (v108.y+v109.y);
          __4.z = (v108.z+v109.z);
          __4.w = (v108.w+v109.w);
        r18_ptr[0] = __4;
        float4 v110 = r19_ptr[0];
        float4 v111 = *(float4*)(array92_ptr + (((((i101 * (int64_t)8) + (int64_t)4) * (int64_t)32) + v8) * (int64_t)4));
        float4 __5;
          __5.x = (v110.x+v111.x);
          __5.y = (v110.y+v111.y);
          __5.z = (v110.z+v111.z);
          __5.w = (v110.w+v111.w);
        r19_ptr[0] = __5;
        float4 v112 = r20_ptr[0];
        float4 v113 = *(float4*)(array92_ptr + (((((i101 * (int64_t)8) + (int64_t)5) * (int64_t)32) + v8) * (int64_t)4));
        float4 __6;
          __6.x = (v112.x+v113.x);
          __6.y = (v112.y+v113.y);
          __6.z = (v112.z+v113.z);
          __6.w = (v112.w+v113.w);
        r20_ptr[0] = __6;
        float4 v114 = r21_ptr[0];
        float4 v115 = *(float4*)(array92_ptr + (((((i101 * (int64_t)8) + (int64_t)6) * (int64_t)32) + v8) * (int64_t)4));
        float4 __7;
          __7.x = (v114.x+v115.x);
          __7.y = (v114.y+v115.y);
          __7.z = (v114.z+v115.z);
          __7.w = (v114.w+v115.w);
        r21_ptr[0] = __7;
        float4 v116 = r22_ptr[0];
        float4 v117 = *(float4*)(array92_ptr + (((((i101 * (int64_t)8) + (int64_t)7) * (int64_t)32) + v8) * (int64_t)4));
        float4 __8;
          __8.x = (v116.x+v117.x);
          __8.y = (v116.y+v117.y);
          __8.z = (v116.z+v117.z);
          __8.w = (v116.w+v117.w);
        r22_ptr[0] = __8;
      }
    }
    int64_t v118 = (v14 + ((int64_t)2 * v10));
    if ((v118 < v3) && (v12 == (int64_t)0)) {
      float4 v119 = r15_ptr[0];
      float4 v120 = r19_ptr[0];
      float4 v121 = make_float4((v119).x, (v119).z, (v120).x, (v120).z);
      float4 v122 = make_float4((v121).x, (v121).y, (v121).z, (v121).w);
      float4 v124 = *(float4*)(out + ((v118 * (int64_t)64) + ((v13 * (int64_t)32) + ((int64_t)4 * v9))));
      float4 __9;
        __9.x = (v124.x+v122.x);
        __9.y = (v124.y+v122.y);
        __9.z = (v124.z+v122.z);
        __9.w = (v124.w+v122.w);
      *(float4*)(out + ((v118 * (int64_t)64) + ((v13 * (int64_t)32) + ((int64_t)4 * v9)))) = __9;
    }
    int64_t v125 = ((v14 + ((int64_t)2 * v10)) + (int64_t)1);
    if ((v125 < v3) && (v12 == (int64_t)0)) {
      float4 v126 = r15_ptr[0];
      float4 v127 = r19_ptr[0];
      float4 v128 = make_float4((v126).y, (v126).w, (v127).y, (v127).w);
      float4 v129 = make_float4((v128).x, (v128).y, (v128).z, (v128).w);
      float4 v130 = *(float4*)(out + ((v125 * (int64_t)64) + ((v13 * (int64_t)32) + ((int64_t)4 * v9))));
      float4 __10;
        __10.x = (v130.x+v129.x);
        __10.y = (v130.y+v129.y);
        __10.z = (v130.z+v129.z);
        __10.w = (v130.w+v129.w);
      *(float4*)(out + ((v125 * (int64_t)64) + ((v13 * (int64_t)32) + ((int64_t)4 * v9)))) = __10;
    }
    int64_t v131 = ((v14 + (int64_t)8) + ((int64_t)2 * v10));
    if ((v131 < v3) && (v12 == (int64_t)0)) {
      float4 v132 = r16_ptr[0];
      float4 v133 = r20_ptr[0];
      float4 v134 = make_float4((v132).x, (v132).z, (v133).x, (v133).z);
      float4 v135 = make_float4((v134).x, (v134).y, (v134).z, (v134).w);
      float4 v136 = *(float4*)(out + ((v131 * (int64_t)64) + ((v13 * (int64_t)32) + ((int64_t)4 * v9))));
      float4 __11;
        __11.x = (v136.x+v135.x);
        __11.y = (v136.y+v135.y);
        __11.z = (v136.z+v135.z);
        __11.w = (v136.w+v135.w);
      *(float4*)(out + ((v131 * (int64_t)64) + ((v13 * (int64_t)32) + ((int64_t)4 * v9)))) = __11;
    }
    int64_t v137 = (((v14 + (int64_t)8) + ((int64_t)2 * v10)) + (int64_t)1);
    if ((v137 < v3) && (v12 == (int64_t)0)) {
      float4 v138 = r16_ptr[0];
      float4 v139 = r20_ptr[0];
      float4 v140 = make_float4((v138).y, (v138).w, (v139).y, (v139).w);
      float4 v141 = make_float4((v140).x, (v140).y, (v140).z, (v140).w);
      float4 v142 = *(float4*)(out + ((v137 * (int64_t)64) + ((v13 * (int64_t)32) + ((int64_t)4 * v9))));
      float4 __12;
        __12.x = (v142.x+v141.x);
        __12.y = (v142.y+v141.y);
        __12.z = (v142.z+v141.z);
        __12.w = (v142.w+v141.w);
      *(float4*)(out + ((v137 * (int64_t)64) + ((v13 * (int64_t)32) + ((int64_t)4 * v9)))) = __12;
    }
    int64_t v143 = ((v14 + (int64_t)16) + ((int64_t)2 * v10));
    if ((v143 < v3) && (v12 == (int64_t)0)) {
      float4 v144 = r17_ptr[0];
      float4 v145 = r21_ptr[0];
      float4 v146 = make_float4((v144).x, (v144).z, (v145).x, (v145).z);
      float4 v147 = make_float4((v146).x, (v146).y, (v146).z, (v146).w);
      float4 v148 = *(float4*)(out + ((v143 * (int64_t)64) + ((v13 * (int64_t)32) + ((int64_t)4 * v9))));
      float4 __13;
        __13.x = (v148.x+v147.x);
        __13.y = (v148.y+v147.y);
        __13.z = (v148.z+v147.z);
        __13.w = (v148.w+v147.w);
      *(float4*)(out + ((v143 * (int64_t)64) + ((v13 * (int64_t)32) + ((int64_t)4 * v9)))) = __13;
    }
    int64_t v149 = (((v14 + (int64_t)16) + ((int64_t)2 * v10)) + (int64_t)1);
    if ((v149 < v3) && (v12 == (int64_t)0)) {
      float4 v150 = r17_ptr[0];
      float4 v151 = r21_ptr[0];
      float4 v152 = make_float4((v150).y, (v150).w, (v151).y, (v151).w);
      float4 v153 = make_float4((v152).x, (v152).y, (v152).z, (v152).w);
      float4 v154 = *(float4*)(out + ((v149 * (int64_t)64) + ((v13 * (int64_t)32) + ((int64_t)4 * v9))));
      float4 __14;
        __14.x = (v154.x+v153.x);
        __14.y = (v154.y+v153.y);
        __14.z = (v154.z+v153.z);
        __14.w = (v154.w+v153.w);
      *(float4*)(out + ((v149 * (int64_t)64) + ((v13 * (int64_t)32) + ((int64_t)4 * v9)))) = __14;
    }
    int64_t v155 = ((v14 + (int64_t)24) + ((int64_t)2 * v10));
    if ((v155 < v3) && (v12 == (int64_t)0)) {
      float4 v156 = r18_ptr[0];
      float4 v157 = r22_ptr[0];
      float4 v158 = make_float4((v156).x, (v156).z, (v157).x, (v157).z);
      float4 v159 = make_float4((v158).x, (v158).y, (v158).z, (v158).w);
      float4 v160 = *(float4*)(out + ((v155 * (int64_t)64) + ((v13 * (int64_t)32) + ((int64_t)4 * v9))));
      float4 __15;
        __15.x = (v160.x+v159.x);
        __15.y = (v160.y+v159.y);
        __15.z = (v160.z+v159.z);
        __15.w = (v160.w+v159.w);
      *(float4*)(out + ((v155 * (int64_t)64) + ((v13 * (int64_t)32) + ((int64_t)4 * v9)))) = __15;
    }
    int64_t v161 = (((v14 + (int64_t)24) + ((int64_t)2 * v10)) + (int64_t)1);
    if ((v161 < v3) && (v12 == (int64_t)0)) {
      float4 v162 = r18_ptr[0];
      float4 v163 = r22_ptr[0];
      float4 v164 = make_float4((v162).y, (v162).w, (v163).y, (v163).w);
      float4 v165 = make_float4((v164).x, (v164).y, (v164).z, (v164).w);
      float4 v166 = *(float4*)(out + ((v161 * (int64_t)64) + ((v13 * (int64_t)32) + ((int64_t)4 * v9))));
      float4 __16;
        __16.x = (v166.x+v165.x);
        __16.y = (v166.y+v165.y);
        __16.z = (v166.z+v165.z);
        __16.w = (v166.w+v165.w);
      *(float4*)(out + ((v161 * (int64_t)64) + ((v13 * (int64_t)32) + ((int64_t)4 * v9)))) = __16;
    }
  }
}

extern "C" __global__ void __launch_bounds__(128) linear_15(int* __restrict__ rows, uchar* __restrict__ matrix, uint* __restrict__ x, float* __restrict__ out) {
  alignas(64) float4 r15_ptr[1];
  alignas(64) float4 r16_ptr[1];
  alignas(64) float4 r17_ptr[1];
  alignas(64) float4 r18_ptr[1];
  alignas(64) float4 r19_ptr[1];
  alignas(64) float4 r20_ptr[1];
  alignas(64) float4 r21_ptr[1];
  alignas(64) float4 r22_ptr[1];
  alignas(64) float4 r23_ptr[1];
  alignas(64) float4 r24_ptr[1];
  alignas(64) float4 r25_ptr[1];
  alignas(64) float4 r26_ptr[1];
  alignas(64) float4 r27_ptr[1];
  alignas(64) float4 r28_ptr[1];
  alignas(64) float4 r29_ptr[1];
  alignas(64) float4 r30_ptr[1];
  int v2 = rows[(int64_t)0];
  int64_t v3 = ((int64_t)v2);
  int64_t v4 = ((int64_t)((int)blockIdx.x));
  int64_t v5 = ((int64_t)((int)blockIdx.y));
  int64_t v6 = ((int64_t)((int)threadIdx.x));
  int64_t v7 = (v6 / (int64_t)32);
  int64_t v8 = (v6 % (int64_t)32);
  int64_t v9 = (v8 / (int64_t)4);
  int64_t v10 = (v8 % (int64_t)4);
  int64_t v11 = v7;
  int64_t v12 = (int64_t)0;
  int64_t v13 = ((v4 * (int64_t)4) + v11);
  int64_t v14 = (v5 * (int64_t)64);
  if ((v14 < v3) && (v13 < (int64_t)2)) {
    r15_ptr[0] = make_float4(0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/);
    r16_ptr[0] = make_float4(0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/);
    r17_ptr[0] = make_float4(0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/);
    r18_ptr[0] = make_float4(0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/);
    r19_ptr[0] = make_float4(0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/);
    r20_ptr[0] = make_float4(0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/);
    r21_ptr[0] = make_float4(0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/);
    r22_ptr[0] = make_float4(0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/);
    r23_ptr[0] = make_float4(0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/);
    r24_ptr[0] = make_float4(0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/);
    r25_ptr[0] = make_float4(0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/);
    r26_ptr[0] = make_float4(0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/);
    r27_ptr[0] = make_float4(0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/);
    r28_ptr[0] = make_float4(0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/);
    r29_ptr[0] = make_float4(0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/);
    r30_ptr[0] = make_float4(0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/);
    int64_t v31 = ((v3 - (int64_t)1) / (int64_t)8);
    int64_t v32 = min((v5 * (int64_t)8), v31);
    int64_t v33 = min(((v5 * (int64_t)8) + (int64_t)1), v31);
    int64_t v34 = min(((v5 * (int64_t)8) + (int64_t)2), v31);
    int64_t v35 = min(((v5 * (int64_t)8) + (int64_t)3), v31);
    int64_t v36 = min(((v5 * (int64_t)8) + (int64_t)4), v31);
    int64_t v37 = min(((v5 * (int64_t)8) + (int64_t)5), v31);
    int64_t v38 = min(((v5 * (int64_t)8) + (int64_t)6), v31);
    int64_t v39 = min(((v5 * (int64_t)8) + (int64_t)7), v31);
    for (int64_t i40 = (int64_t)0; i40 < (int64_t)2; ++i40) {
      int64_t v41 = (i40 + v12);
      int64_t v42 = min(v41, (int64_t)1);
      uint2 v44 = *(uint2*)(((uint*)matrix) + ((((v13 * (int64_t)2176) + (v42 * (int64_t)1088)) >> (int64_t)2) + ((int64_t)2 * v9)));
      uint4 v45 = *(uint4*)(((uint*)matrix) + ((((v13 * (int64_t)2176) + (v42 * (int64_t)1088)) >> (int64_t)2) + (((int64_t)16 + ((v10 * (int64_t)2) * (int64_t)32)) + ((int64_t)4 * v9))));
      uint4 v46 = *(uint4*)(((uint*)matrix) + (((((v13 * (int64_t)2176) + (v42 * (int64_t)1088)) >> (int64_t)2) + (((int64_t)16 + ((v10 * (int64_t)2) * (int64_t)32)) + ((int64_t)4 * v9))) + (int64_t)32));
      uint v47 = ((((v44).x >> (uint)0) & (uint)65535) * (uint)65537);
      uint v48 = subtract_half2(((((v45).x >> (uint)0) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v49 = multiply_half2(v48, v47);
      uint v50 = subtract_half2(((((v45).x >> (uint)8) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v51 = multiply_half2(v50, v47);
      uint v52 = subtract_half2(((((v46).x >> (uint)0) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v53 = multiply_half2(v52, v47);
      uint v54 = subtract_half2(((((v46).x >> (uint)8) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v55 = multiply_half2(v54, v47);
      uint v56 = ((((v44).x >> (uint)16) & (uint)65535) * (uint)65537);
      uint v57 = subtract_half2(((((v45).y >> (uint)0) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v58 = multiply_half2(v57, v56);
      uint v59 = subtract_half2(((((v45).y >> (uint)8) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v60 = multiply_half2(v59, v56);
      uint v61 = subtract_half2(((((v46).y >> (uint)0) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v62 = multiply_half2(v61, v56);
      uint v63 = subtract_half2(((((v46).y >> (uint)8) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v64 = multiply_half2(v63, v56);
      uint v65 = ((((v44).y >> (uint)0) & (uint)65535) * (uint)65537);
      uint v66 = subtract_half2(((((v45).z >> (uint)0) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v67 = multiply_half2(v66, v65);
      uint v68 = subtract_half2(((((v45).z >> (uint)8) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v69 = multiply_half2(v68, v65);
      uint v70 = subtract_half2(((((v46).z >> (uint)0) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v71 = multiply_half2(v70, v65);
      uint v72 = subtract_half2(((((v46).z >> (uint)8) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v73 = multiply_half2(v72, v65);
      uint v74 = ((((v44).y >> (uint)16) & (uint)65535) * (uint)65537);
      uint v75 = subtract_half2(((((v45).w >> (uint)0) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v76 = multiply_half2(v75, v74);
      uint v77 = subtract_half2(((((v45).w >> (uint)8) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v78 = multiply_half2(v77, v74);
      uint v79 = subtract_half2(((((v46).w >> (uint)0) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v80 = multiply_half2(v79, v74);
      uint v81 = subtract_half2(((((v46).w >> (uint)8) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v82 = multiply_half2(v81, v74);
      uint4 v84 = *(uint4*)(x + ((((v32 * (int64_t)2) + v42) * (int64_t)128) + ((int64_t)4 * v8)));
      mma_16x8x16((&(r15_ptr[0])), v49, v58, v51, v60, (v84).x, (v84).y);
      mma_16x8x16((&(r15_ptr[0])), v53, v62, v55, v64, (v84).z, (v84).w);
      mma_16x8x16((&(r23_ptr[0])), v67, v76, v69, v78, (v84).x, (v84).y);
      mma_16x8x16((&(r23_ptr[0])), v71, v80, v73, v82, (v84).z, (v84).w);
      uint4 v85 = *(uint4*)(x + ((((v33 * (int64_t)2) + v42) * (int64_t)128) + ((int64_t)4 * v8)));
      mma_16x8x16((&(r16_ptr[0])), v49, v58, v51, v60, (v85).x, (v85).y);
      mma_16x8x16((&(r16_ptr[0])), v53, v62, v55, v64, (v85).z, (v85).w);
      mma_16x8x16((&(r24_ptr[0])), v67, v76, v69, v78, (v85).x, (v85).y);
      mma_16x8x16((&(r24_ptr[0])), v71, v80, v73, v82, (v85).z, (v85).w);
      uint4 v86 = *(uint4*)(x + ((((v34 * (int64_t)2) + v42) * (int64_t)128) + ((int64_t)4 * v8)));
      mma_16x8x16((&(r17_ptr[0])), v49, v58, v51, v60, (v86).x, (v86).y);
      mma_16x8x16((&(r17_ptr[0])), v53, v62, v55, v64, (v86).z, (v86).w);
      mma_16x8x16((&(r25_ptr[0])), v67, v76, v69, v78, (v86).x, (v86).y);
      mma_16x8x16((&(r25_ptr[0])), v71, v80, v73, v82, (v86).z, (v86).w);
      uint4 v87 = *(uint4*)(x + ((((v35 * (int64_t)2) + v42) * (int64_t)128) + ((int64_t)4 * v8)));
      mma_16x8x16((&(r18_ptr[0])), v49, v58, v51, v60, (v87).x, (v87).y);
      mma_16x8x16((&(r18_ptr[0])), v53, v62, v55, v64, (v87).z, (v87).w);
      mma_16x8x16((&(r26_ptr[0])), v67, v76, v69, v78, (v87).x, (v87).y);
      mma_16x8x16((&(r26_ptr[0])), v71, v80, v73, v82, (v87).z, (v87).w);
      uint4 v88 = *(uint4*)(x + ((((v36 * (int64_t)2) + v42) * (int64_t)128) + ((int64_t)4 * v8)));
      mma_16x8x16((&(r19_ptr[0])), v49, v58, v51, v60, (v88).x, (v88).y);
      mma_16x8x16((&(r19_ptr[0])), v53, v62, v55, v64, (v88).z, (v88).w);
      mma_16x8x16((&(r27_ptr[0])), v67, v76, v69, v78, (v88).x, (v88).y);
      mma_16x8x16((&(r27_ptr[0])), v71, v80, v73, v82, (v88).z, (v88).w);
      uint4 v89 = *(uint4*)(x + ((((v37 * (int64_t)2) + v42) * (int64_t)128) + ((int64_t)4 * v8)));
      mma_16x8x16((&(r20_ptr[0])), v49, v58, v51, v60, (v89).x, (v89).y);
      mma_16x8x16((&(r20_ptr[0])), v53, v62, v55, v64, (v89).z, (v89).w);
      mma_16x8x16((&(r28_ptr[0])), v67, v76, v69, v78, (v89).x, (v89).y);
      mma_16x8x16((&(r28_ptr[0])), v71, v80, v73, v82, (v89).z, (v89).w);
      uint4 v90 = *(uint4*)(x + ((((v38 * (int64_t)2) + v42) * (int64_t)128) + ((int64_t)4 * v8)));
      mma_16x8x16((&(r21_ptr[0])), v49, v58, v51, v60, (v90).x, (v90).y);
      mma_16x8x16((&(r21_ptr[0])), v53, v62, v55, v64, (v90).z, (v90).w);
      mma_16x8x16((&(r29_ptr[0])), v67, v76, v69, v78, (v90).x, (v90).y);
      mma_16x8x16((&(r29_ptr[0])), v71, v80, v73, v82, (v90).z, (v90).w);
      uint4 v91 = *(uint4*)(x + ((((v39 * (int64_t)2) + v42) * (int64_t)128) + ((int64_t)4 * v8)));
      mma_16x8x16((&(r22_ptr[0])), v49, v58, v51, v60, (v91).x, (v91).y);
      mma_16x8x16((&(r22_ptr[0])), v53, v62, v55, v64, (v91).z, (v91).w);
      mma_16x8x16((&(r30_ptr[0])), v67, v76, v69, v78, (v91).x, (v91).y);
      mma_16x8x16((&(r30_ptr[0])), v71, v80, v73, v82, (v91).z, (v91).w);
    }
    int64_t v92 = (v14 + ((int64_t)2 * v10));
    if ((v92 < v3) && (v12 == (int64_t)0)) {
      float4 v93 = r15_ptr[0];
      float4 v94 = r23_ptr[0];
      float4 v95 = make_float4((v93).x, (v93).z, (v94).x, (v94).z);
      float4 v96 = make_float4((v95).x, (v95).y, (v95).z, (v95).w);
      float4 v98 = *(float4*)(out + ((v92 * (int64_t)64) + ((v13 * (int64_t)32) + ((int64_t)4 * v9))));
      float4 __1;
        __1.x = (v98.x+v96.x);
        __1.y = (v98.y+v96.y);
        __1.z = (v98.z+v96.z);
        __1.w = (v98.w+v96.w);
      *(float4*)(out + ((v92 * (int64_t)64) + ((v13 * (int64_t)32) + ((int64_t)4 * v9)))) = __1;
    }
    int64_t v99 = ((v14 + ((int64_t)2 * v10)) + (int64_t)1);
    if ((v99 < v3) && (v12 == (int64_t)0)) {
      float4 v100 = r15_ptr[0];
      float4 v101 = r23_ptr[0];
      float4 v102 = make_float4((v100).y, (v100).w, (v101).y, (v101).w);
      float4 v103 = make_float4((v102).x, (v102).y, (v102).z, (v102).w);
      float4 v104 = *(float4*)(out + ((v99 * (int64_t)64) + ((v13 * (int64_t)32) + ((int64_t)4 * v9))));
      float4 __2;
        __2.x = (v104.x+v103.x);
        __2.y = (v104.y+v103.y);
        __2.z = (v104.z+v103.z);
        __2.w = (v104.w+v103.w);
      *(float4*)(out + ((v99 * (int64_t)64) + ((v13 * (int64_t)32) + ((int64_t)4 * v9)))) = __2;
    }
    int64_t v105 = ((v14 + (int64_t)8) + ((int64_t)2 * v10));
    if ((v105 < v3) && (v12 == (int64_t)0)) {
      float4 v106 = r16_ptr[0];
      float4 v107 = r24_ptr[0];
      float4 v108 = make_float4((v106).x, (v106).z, (v107).x, (v107).z);
      float4 v109 = make_float4((v108).x, (v108).y, (v108).z, (v108).w);
      float4 v110 = *(float4*)(out + ((v105 * (int64_t)64) + ((v13 * (int64_t)32) + ((int64_t)4 * v9))));
      float4 __3;
        __3.x = (v110.x+v109.x);
        __3.y = (v110.y+v109.y);
        __3.z = (v110.z+v109.z);
        __3.w = (v110.w+v109.w);
      *(float4*)(out + ((v105 * (int64_t)64) + ((v13 * (int64_t)32) + ((int64_t)4 * v9)))) = __3;
    }
    int64_t v111 = (((v14 + (int64_t)8) + ((int64_t)2 * v10)) + (int64_t)1);
    if ((v111 < v3) && (v12 == (int64_t)0)) {
      float4 v112 = r16_ptr[0];
      float4 v113 = r24_ptr[0];
      float4 v114 = make_float4((v112).y, (v112).w, (v113).y, (v113).w);
      float4 v115 = make_float4((v114).x, (v114).y, (v114).z, (v114).w);
      float4 v116 = *(float4*)(out + ((v111 * (int64_t)64) + ((v13 * (int64_t)32) + ((int64_t)4 * v9))));
      float4 __4;
        __4.x = (v116.x+v115.x);
        __4.y = (v116.y+v115.y);
        __4.z = (v116.z+v115.z);
        __4.w = (v116.w+v115.w);
      *(float4*)(out + ((v111 * (int64_t)64) + ((v13 * (int64_t)32) + ((int64_t)4 * v9)))) = __4;
    }
    int64_t v117 = ((v14 + (int64_t)16) + ((int64_t)2 * v10));
    if ((v117 < v3) && (v12 == (int64_t)0)) {
      float4 v118 = r17_ptr[0];
      float4 v119 = r25_ptr[0];
      float4 v120 = make_float4((v118).x, (v118).z, (v119).x, (v119).z);
      float4 v121 = make_float4((v120).x, (v120).y, (v120).z, (v120).w);
      float4 v122 = *(float4*)(out + ((v117 * (int64_t)64) + ((v13 * (int64_t)32) + ((int64_t)4 * v9))));
      float4 __5;
        __5.x = (v122.x+v121.x);
        __5.y = (v122.y+v121.y);
        __5.z = (v122.z+v121.z);
        __5.w = (v122.w+v121.w);
      *(float4*)(out + ((v117 * (int64_t)64) + ((v13 * (int64_t)32) + ((int64_t)4 * v9)))) = __5;
    }
    int64_t v123 = (((v14 + (int64_t)16) + ((int64_t)2 * v10)) + (int64_t)1);
    if ((v123 < v3) && (v12 == (int64_t)0)) {
      float4 v124 = r17_ptr[0];
      float4 v125 = r25_ptr[0];
      float4 v126 = make_float4((v124).y, (v124).w, (v125).y, (v125).w);
      float4 v127 = make_float4((v126).x, (v126).y, (v126).z, (v126).w);
      float4 v128 = *(float4*)(out + ((v123 * (int64_t)64) + ((v13 * (int64_t)32) + ((int64_t)4 * v9))));
      float4 __6;
        __6.x = (v128.x+v127.x);
        __6.y = (v128.y+v127.y);
        __6.z = (v128.z+v127.z);
        __6.w = (v128.w+v127.w);
      *(float4*)(out + ((v123 * (int64_t)64) + ((v13 * (int64_t)32) + ((int64_t)4 * v9)))) = __6;
    }
    int64_t v129 = ((v14 + (int64_t)24) + ((int64_t)2 * v10));
    if ((v129 < v3) && (v12 == (int64_t)0)) {
      float4 v130 = r18_ptr[0];
      float4 v131 = r26_ptr[0];
      float4 v132 = make_float4((v130).x, (v130).z, (v131).x, (v131).z);
      float4 v133 = make_float4((v132).x, (v132).y, (v132).z, (v132).w);
      float4 v134 = *(float4*)(out + ((v129 * (int64_t)64) + ((v13 * (int64_t)32) + ((int64_t)4 * v9))));
      float4 __7;
        __7.x = (v134.x+v133.x);
        __7.y = (v134.y+v133.y);
        __7.z = (v134.z+v133.z);
        __7.w = (v134.w+v133.w);
      *(float4*)(out + ((v129 * (int64_t)64) + ((v13 * (int64_t)32) + ((int64_t)4 * v9)))) = __7;
    }
    int64_t v135 = (((v14 + (int64_t)24) + ((int64_t)2 * v10)) + (int64_t)1);
    if ((v135 < v3) && (v12 == (int64_t)0)) {
      float4 v136 = r18_ptr[0];
      float4 v137 = r26_ptr[0];
      float4 v138 = make_float4((v136).y, (v136).w, (v137).y, (v137).w);
      float4 v139 = make_float4((v138).x, (v138).y, (v138).z, (v138).w);
      float4 v140 = *(float4*)(out + ((v135 * (int64_t)64) + ((v13 * (int64_t)32) + ((int64_t)4 * v9))));
      float4 __8;
        __8.x = (v140.x+v139.x);
        __8.y = (v140.y+v139.y);
        __8.z = (v140.z+v139.z);
        __8.w = (v140.w+v139.w);
      *(float4*)(out + ((v135 * (int64_t)64) + ((v13 * (int64_t)32) + ((int64_t)4 * v9)))) = __8;
    }
    int64_t v141 = ((v14 + (int64_t)32) + ((int64_t)2 * v10));
    if ((v141 < v3) && (v12 == (int64_t)0)) {
      float4 v142 = r19_ptr[0];
      float4 v143 = r27_ptr[0];
      float4 v144 = make_float4((v142).x, (v142).z, (v143).x, (v143).z);
      float4 v145 = make_float4((v144).x, (v144).y, (v144).z, (v144).w);
      float4 v146 = *(float4*)(out + ((v141 * (int64_t)64) + ((v13 * (int64_t)32) + ((int64_t)4 * v9))));
      float4 __9;
        __9.x = (v146.x+v145.x);
        __9.y = (v146.y+v145.y);
        __9.z = (v146.z+v145.z);
        __9.w = (v146.w+v145.w);
      *(float4*)(out + ((v141 * (int64_t)64) + ((v13 * (int64_t)32) + ((int64_t)4 * v9)))) = __9;
    }
    int64_t v147 = (((v14 + (int64_t)32) + ((int64_t)2 * v10)) + (int64_t)1);
    if ((v147 < v3) && (v12 == (int64_t)0)) {
      float4 v148 = r19_ptr[0];
      float4 v149 = r27_ptr[0];
      float4 v150 = make_float4((v148).y, (v148).w, (v149).y, (v149).w);
      float4 v151 = make_float4((v150).x, (v150).y, (v150).z, (v150).w);
      float4 v152 = *(float4*)(out + ((v147 * (int64_t)64) + ((v13 * (int64_t)32) + ((int64_t)4 * v9))));
      float4 __10;
        __10.x = (v152.x+v151.x);
        __10.y = (v152.y+v151.y);
        __10.z = (v152.z+v151.z);
        __10.w = (v152.w+v151.w);
      *(float4*)(out + ((v147 * (int64_t)64) + ((v13 * (int64_t)32) + ((int64_t)4 * v9)))) = __10;
    }
    int64_t v153 = ((v14 + (int64_t)40) + ((int64_t)2 * v10));
    if ((v153 < v3) && (v12 == (int64_t)0)) {
      float4 v154 = r20_ptr[0];
      float4 v155 = r28_ptr[0];
      float4 v156 = make_float4((v154).x, (v154).z, (v155).x, (v155).z);
      float4 v157 = make_float4((v156).x, (v156).y, (v156).z, (v156).w);
      float4 v158 = *(float4*)(out + ((v153 * (int64_t)64) + ((v13 * (int64_t)32) + ((int64_t)4 * v9))));
      float4 __11;
        __11.x = (v158.x+v157.x);
        __11.y = (v158.y+v157.y);
        __11.z = (v158.z+v157.z);
        __11.w = (v158.w+v157.w);
      *(float4*)(out + ((v153 * (int64_t)64) + ((v13 * (int64_t)32) + ((int64_t)4 * v9)))) = __11;
    }
    int64_t v159 = (((v14 + (int64_t)40) + ((int64_t)2 * v10)) + (int64_t)1);
    if ((v159 < v3) && (v12 == (int64_t)0)) {
      float4 v160 = r20_ptr[0];
      float4 v161 = r28_ptr[0];
      float4 v162 = make_float4((v160).y, (v160).w, (v161).y, (v161).w);
      float4 v163 = make_float4((v162).x, (v162).y, (v162).z, (v162).w);
      float4 v164 = *(float4*)(out + ((v159 * (int64_t)64) + ((v13 * (int64_t)32) + ((int64_t)4 * v9))));
      float4 __12;
        __12.x = (v164.x+v163.x);
        __12.y = (v164.y+v163.y);
        __12.z = (v164.z+v163.z);
        __12.w = (v164.w+v163.w);
      *(float4*)(out + ((v159 * (int64_t)64) + ((v13 * (int64_t)32) + ((int64_t)4 * v9)))) = __12;
    }
    int64_t v165 = ((v14 + (int64_t)48) + ((int64_t)2 * v10));
    if ((v165 < v3) && (v12 == (int64_t)0)) {
      float4 v166 = r21_ptr[0];
      float4 v167 = r29_ptr[0];
      float4 v168 = make_float4((v166).x, (v166).z, (v167).x, (v167).z);
      float4 v169 = make_float4((v168).x, (v168).y, (v168).z, (v168).w);
      float4 v170 = *(float4*)(out + ((v165 * (int64_t)64) + ((v13 * (int64_t)32) + ((int64_t)4 * v9))));
      float4 __13;
        __13.x = (v170.x+v169.x);
        __13.y = (v170.y+v169.y);
        __13.z = (v170.z+v169.z);
        __13.w = (v170.w+v169.w);
      *(float4*)(out + ((v165 * (int64_t)64) + ((v13 * (int64_t)32) + ((int64_t)4 * v9)))) = __13;
    }
    int64_t v171 = (((v14 + (int64_t)48) + ((int64_t)2 * v10)) + (int64_t)1);
    if ((v171 < v3) && (v12 == (int64_t)0)) {
      float4 v172 = r21_ptr[0];
      float4 v173 = r29_ptr[0];
      float4 v174 = make_float4((v172).y, (v172).w, (v173).y, (v173).w);
      float4 v175 = make_float4((v174).x, (v174).y, (v174).z, (v174).w);
      float4 v176 = *(float4*)(out + ((v171 * (int64_t)64) + ((v13 * (int64_t)32) + ((int64_t)4 * v9))));
      float4 __14;
        __14.x = (v176.x+v175.x);
        __14.y = (v176.y+v175.y);
        __14.z = (v176.z+v175.z);
        __14.w = (v176.w+v175.w);
      *(float4*)(out + ((v171 * (int64_t)64) + ((v13 * (int64_t)32) + ((int64_t)4 * v9)))) = __14;
    }
    int64_t v177 = ((v14 + (int64_t)56) + ((int64_t)2 * v10));
    if ((v177 < v3) && (v12 == (int64_t)0)) {
      float4 v178 = r22_ptr[0];
      float4 v179 = r30_ptr[0];
      float4 v180 = make_float4((v178).x, (v178).z, (v179).x, (v179).z);
      float4 v181 = make_float4((v180).x, (v180).y, (v180).z, (v180).w);
      float4 v182 = *(float4*)(out + ((v177 * (int64_t)64) + ((v13 * (int64_t)32) + ((int64_t)4 * v9))));
      float4 __15;
        __15.x = (v182.x+v181.x);
        __15.y = (v182.y+v181.y);
        __15.z = (v182.z+v181.z);
        __15.w = (v182.w+v181.w);
      *(float4*)(out + ((v177 * (int64_t)64) + ((v13 * (int64_t)32) + ((int64_t)4 * v9)))) = __15;
    }
    int64_t v183 = (((v14 + (int64_t)56) + ((int64_t)2 * v10)) + (int64_t)1);
    if ((v183 < v3) && (v12 == (int64_t)0)) {
      float4 v184 = r22_ptr[0];
      float4 v185 = r30_ptr[0];
      float4 v186 = make_float4((v184).y, (v184).w, (v185).y, (v185).w);
      float4 v187 = make_float4((v186).x, (v186).y, (v186).z, (v186).w);
      float4 v188 = *(float4*)(out + ((v183 * (int64_t)64) + ((v13 * (int64_t)32) + ((int64_t)4 * v9))));
      float4 __16;
        __16.x = (v188.x+v187.x);
        __16.y = (v188.y+v187.y);
        __16.z = (v188.z+v187.z);
        __16.w = (v188.w+v187.w);
      *(float4*)(out + ((v183 * (int64_t)64) + ((v13 * (int64_t)32) + ((int64_t)4 * v9)))) = __16;
    }
  }
}

extern "C" __global__ void __launch_bounds__(256, 3) expand_16(int* __restrict__ rows, uchar* __restrict__ matrix, uint* __restrict__ x, uint* __restrict__ out) {
  alignas(64) float4 r15_ptr[1];
  alignas(64) float4 r16_ptr[1];
  alignas(64) float4 r17_ptr[1];
  alignas(64) float4 r18_ptr[1];
  __shared__ alignas(64) float array109_ptr[3584];
  int v2 = rows[(int64_t)0];
  int64_t v3 = ((int64_t)v2);
  int64_t v4 = ((int64_t)((int)blockIdx.x));
  int64_t v5 = ((int64_t)((int)blockIdx.y));
  int64_t v6 = ((int64_t)((int)threadIdx.x));
  int64_t v7 = (v6 / (int64_t)32);
  int64_t v8 = (v6 % (int64_t)32);
  int64_t v9 = (v8 / (int64_t)4);
  int64_t v10 = (v8 % (int64_t)4);
  int64_t v11 = (v7 / (int64_t)8);
  int64_t v12 = (v7 % (int64_t)8);
  int64_t v13 = (v4 + v11);
  int64_t v14 = (v5 * (int64_t)8);
  if ((v14 < v3) && (v13 < (int64_t)2)) {
    r15_ptr[0] = make_float4(0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/);
    r16_ptr[0] = make_float4(0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/);
    r17_ptr[0] = make_float4(0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/);
    r18_ptr[0] = make_float4(0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/);
    int64_t v19 = ((v3 - (int64_t)1) / (int64_t)8);
    int64_t v20 = min(v5, v19);
    for (int64_t i21 = (int64_t)0; i21 < (int64_t)1; ++i21) {
      int64_t v22 = ((i21 * (int64_t)8) + v12);
      int64_t v23 = min(v22, (int64_t)1);
      uint2 v25 = *(uint2*)(((uint*)matrix) + (((((v13 * (int64_t)2) * (int64_t)2176) + (v23 * (int64_t)1088)) >> (int64_t)2) + ((int64_t)2 * v9)));
      uint4 v26 = *(uint4*)(((uint*)matrix) + (((((v13 * (int64_t)2) * (int64_t)2176) + (v23 * (int64_t)1088)) >> (int64_t)2) + (((int64_t)16 + ((v10 * (int64_t)2) * (int64_t)32)) + ((int64_t)4 * v9))));
      uint4 v27 = *(uint4*)(((uint*)matrix) + ((((((v13 * (int64_t)2) * (int64_t)2176) + (v23 * (int64_t)1088)) >> (int64_t)2) + (((int64_t)16 + ((v10 * (int64_t)2) * (int64_t)32)) + ((int64_t)4 * v9))) + (int64_t)32));
      uint2 v28 = *(uint2*)(((uint*)matrix) + ((((((v13 * (int64_t)2) * (int64_t)2176) + (int64_t)2176) + (v23 * (int64_t)1088)) >> (int64_t)2) + ((int64_t)2 * v9)));
      uint4 v29 = *(uint4*)(((uint*)matrix) + ((((((v13 * (int64_t)2) * (int64_t)2176) + (int64_t)2176) + (v23 * (int64_t)1088)) >> (int64_t)2) + (((int64_t)16 + ((v10 * (int64_t)2) * (int64_t)32)) + ((int64_t)4 * v9))));
      uint4 v30 = *(uint4*)(((uint*)matrix) + (((((((v13 * (int64_t)2) * (int64_t)2176) + (int64_t)2176) + (v23 * (int64_t)1088)) >> (int64_t)2) + (((int64_t)16 + ((v10 * (int64_t)2) * (int64_t)32)) + ((int64_t)4 * v9))) + (int64_t)32));
      uint v31 = ((((v25).x >> (uint)0) & (uint)65535) * (uint)65537);
      uint v32 = subtract_half2(((((v26).x >> (uint)0) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v33 = multiply_half2(v32, v31);
      uint v34 = subtract_half2(((((v26).x >> (uint)8) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v35 = multiply_half2(v34, v31);
      uint v36 = subtract_half2(((((v27).x >> (uint)0) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v37 = multiply_half2(v36, v31);
      uint v38 = subtract_half2(((((v27).x >> (uint)8) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v39 = multiply_half2(v38, v31);
      uint v40 = ((((v25).x >> (uint)16) & (uint)65535) * (uint)65537);
      uint v41 = subtract_half2(((((v26).y >> (uint)0) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v42 = multiply_half2(v41, v40);
      uint v43 = subtract_half2(((((v26).y >> (uint)8) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v44 = multiply_half2(v43, v40);
      uint v45 = subtract_half2(((((v27).y >> (uint)0) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v46 = multiply_half2(v45, v40);
      uint v47 = subtract_half2(((((v27).y >> (uint)8) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v48 = multiply_half2(v47, v40);
      uint v49 = ((((v25).y >> (uint)0) & (uint)65535) * (uint)65537);
      uint v50 = subtract_half2(((((v26).z >> (uint)0) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v51 = multiply_half2(v50, v49);
      uint v52 = subtract_half2(((((v26).z >> (uint)8) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v53 = multiply_half2(v52, v49);
      uint v54 = subtract_half2(((((v27).z >> (uint)0) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v55 = multiply_half2(v54, v49);
      uint v56 = subtract_half2(((((v27).z >> (uint)8) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v57 = multiply_half2(v56, v49);
      uint v58 = ((((v25).y >> (uint)16) & (uint)65535) * (uint)65537);
      uint v59 = subtract_half2(((((v26).w >> (uint)0) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v60 = multiply_half2(v59, v58);
      uint v61 = subtract_half2(((((v26).w >> (uint)8) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v62 = multiply_half2(v61, v58);
      uint v63 = subtract_half2(((((v27).w >> (uint)0) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v64 = multiply_half2(v63, v58);
      uint v65 = subtract_half2(((((v27).w >> (uint)8) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v66 = multiply_half2(v65, v58);
      uint v67 = ((((v28).x >> (uint)0) & (uint)65535) * (uint)65537);
      uint v68 = subtract_half2(((((v29).x >> (uint)0) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v69 = multiply_half2(v68, v67);
      uint v70 = subtract_half2(((((v29).x >> (uint)8) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v71 = multiply_half2(v70, v67);
      uint v72 = subtract_half2(((((v30).x >> (uint)0) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v73 = multiply_half2(v72, v67);
      uint v74 = subtract_half2(((((v30).x >> (uint)8) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v75 = multiply_half2(v74, v67);
      uint v76 = ((((v28).x >> (uint)16) & (uint)65535) * (uint)65537);
      uint v77 = subtract_half2(((((v29).y >> (uint)0) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v78 = multiply_half2(v77, v76);
      uint v79 = subtract_half2(((((v29).y >> (uint)8) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v80 = multiply_half2(v79, v76);
      uint v81 = subtract_half2(((((v30).y >> (uint)0) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v82 = multiply_half2(v81, v76);
      uint v83 = subtract_half2(((((v30).y >> (uint)8) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v84 = multiply_half2(v83, v76);
      uint v85 = ((((v28).y >> (uint)0) & (uint)65535) * (uint)65537);
      uint v86 = subtract_half2(((((v29).z >> (uint)0) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v87 = multiply_half2(v86, v85);
      uint v88 = subtract_half2(((((v29).z >> (uint)8) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v89 = multiply_half2(v88, v85);
      uint v90 = subtract_half2(((((v30).z >> (uint)0) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v91 = multiply_half2(v90, v85);
      uint v92 = subtract_half2(((((v30).z >> (uint)8) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v93 = multiply_half2(v92, v85);
      uint v94 = ((((v28).y >> (uint)16) & (uint)65535) * (uint)65537);
      uint v95 = subtract_half2(((((v29).w >> (uint)0) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v96 = multiply_half2(v95, v94);
      uint v97 = subtract_half2(((((v29).w >> (uint)8) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v98 = multiply_half2(v97, v94);
      uint v99 = subtract_half2(((((v30).w >> (uint)0) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v100 = multiply_half2(v99, v94);
      uint v101 = subtract_half2(((((v30).w >> (uint)8) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v102 = multiply_half2(v101, v94);
      uint4 v104 = *(uint4*)(x + ((((v20 * (int64_t)2) + v23) * (int64_t)128) + ((int64_t)4 * v8)));
      uint v105 = ((v22 < (int64_t)2) ? (v104).x : (uint)0);
      uint v106 = ((v22 < (int64_t)2) ? (v104).y : (uint)0);
      uint v107 = ((v22 < (int64_t)2) ? (v104).z : (uint)0);
      uint v108 = ((v22 < (int64_t)2) ? (v104).w : (uint)0);
      mma_16x8x16((&(r15_ptr[0])), v33, v42, v35, v44, v105, v106);
      mma_16x8x16((&(r15_ptr[0])), v37, v46, v39, v48, v107, v108);
      mma_16x8x16((&(r16_ptr[0])), v51, v60, v53, v62, v105, v106);
      mma_16x8x16((&(r16_ptr[0])), v55, v64, v57, v66, v107, v108);
      mma_16x8x16((&(r17_ptr[0])), v69, v78, v71, v80, v105, v106);
      mma_16x8x16((&(r17_ptr[0])), v73, v82, v75, v84, v107, v108);
      mma_16x8x16((&(r18_ptr[0])), v87, v96, v89, v98, v105, v106);
      mma_16x8x16((&(r18_ptr[0])), v91, v100, v93, v102, v107, v108);
    }
    if (v7 > (int64_t)0) {
      float4 v110 = r15_ptr[0];
      *(float4*)(array109_ptr + (((((v7 - (int64_t)1) * (int64_t)4) * (int64_t)32) + v8) * (int64_t)4)) = v110;
      float4 v111 = r16_ptr[0];
      *(float4*)(array109_ptr + ((((((v7 - (int64_t)1) * (int64_t)4) + (int64_t)1) * (int64_t)32) + v8) * (int64_t)4)) = v111;
      float4 v112 = r17_ptr[0];
      *(float4*)(array109_ptr + ((((((v7 - (int64_t)1) * (int64_t)4) + (int64_t)2) * (int64_t)32) + v8) * (int64_t)4)) = v112;
      float4 v113 = r18_ptr[0];
      *(float4*)(array109_ptr + ((((((v7 - (int64_t)1) * (int64_t)4) + (int64_t)3) * (int64_t)32) + v8) * (int64_t)4)) = v113;
    }
    __syncthreads();
    if (v7 == (int64_t)0) {
      for (int64_t i114 = (int64_t)0; i114 < (int64_t)7; ++i114) {
        float4 v115 = r15_ptr[0];
        float4 v116 = *(float4*)(array109_ptr + ((((i114 * (int64_t)4) * (int64_t)32) + v8) * (int64_t)4));
        float4 __1;
          __1.x = (v115.x+v116.x);
          __1.y = (v115.y+v116.y);
          __1.z = (v115.z+v116.z);
          __1.w = (v115.w+v116.w);
        r15_ptr[0] = __1;
        float4 v117 = r16_ptr[0];
        float4 v118 = *(float4*)(array109_ptr + (((((i114 * (int64_t)4) + (int64_t)1) * (int64_t)32) + v8) * (int64_t)4));
        float4 __2;
          __2.x = (v117.x+v118.x);
          __2.y = (v117.y+v118.y);
          __2.z = (v117.z+v118.z);
          __2.w = (v117.w+v118.w);
        r16_ptr[0] = __2;
        float4 v119 = r17_ptr[0];
        float4 v120 = *(float4*)(array109_ptr + (((((i114 * (int64_t)4) + (int64_t)2) * (int64_t)32) + v8) * (int64_t)4));
        float4 __3;
          __3.x = (v119.x+v120.x);
          __3.y = (v119.y+v120.y);
          __3.z = (v119.z+v120.z);
          __3.w = (v119.w+v120.w);
        r17_ptr[0] = __3;
        float4 v121 = r18_ptr[0];
        float4 v122 = *(float4*)(array109_ptr + (((((i114 * (int64_t)4) + (int64_t)3) * (int64_t)32) + v8) * (int64_t)4));
        float4 __4;
          __4.x = (v121.x+v122.x);
          __4.y = (v121.y+v122.y);
          __4.z = (v121.z+v122.z);
          __4.w = (v121.w+v122.w);
        r18_ptr[0] = __4;
      }
    }
    int64_t v123 = (v14 + ((int64_t)2 * v10));
    if ((v123 < v3) && (v12 == (int64_t)0)) {
      float4 v124 = r15_ptr[0];
      float4 v125 = r16_ptr[0];
      float4 v126 = make_float4((v124).x, (v124).z, (v125).x, (v125).z);
      float4 v127 = r17_ptr[0];
      float4 v128 = r18_ptr[0];
      float4 v129 = make_float4((v127).x, (v127).z, (v128).x, (v128).z);
      float v130 = (v126).x;
      float v131 = __expf(min((v130 * -0x1p+0f/*-1.000000e+00*/), 0x1.4p+6f/*8.000000e+01*/));
      float v132 = __fdividef(v130, (v131 + 0x1p+0f/*1.000000e+00*/));
      float v133 = (v126).y;
      float v134 = __expf(min((v133 * -0x1p+0f/*-1.000000e+00*/), 0x1.4p+6f/*8.000000e+01*/));
      float v135 = __fdividef(v133, (v134 + 0x1p+0f/*1.000000e+00*/));
      float v136 = (v126).z;
      float v137 = __expf(min((v136 * -0x1p+0f/*-1.000000e+00*/), 0x1.4p+6f/*8.000000e+01*/));
      float v138 = __fdividef(v136, (v137 + 0x1p+0f/*1.000000e+00*/));
      float v139 = (v126).w;
      float v140 = __expf(min((v139 * -0x1p+0f/*-1.000000e+00*/), 0x1.4p+6f/*8.000000e+01*/));
      float v141 = __fdividef(v139, (v140 + 0x1p+0f/*1.000000e+00*/));
      float v142 = (v132 * (v129).x);
      float v143 = (v135 * (v129).y);
      float v144 = (v138 * (v129).z);
      float v145 = (v141 * (v129).w);
      uint v146 = pack_half2(min(max(v142, -0x1.ffcp+15f/*-6.550400e+04*/), 0x1.ffcp+15f/*6.550400e+04*/), min(max(v144, -0x1.ffcp+15f/*-6.550400e+04*/), 0x1.ffcp+15f/*6.550400e+04*/));
      uint v147 = pack_half2(min(max(v143, -0x1.ffcp+15f/*-6.550400e+04*/), 0x1.ffcp+15f/*6.550400e+04*/), min(max(v145, -0x1.ffcp+15f/*-6.550400e+04*/), 0x1.ffcp+15f/*6.550400e+04*/));
      *(uint2*)(out + (((((v123 / (int64_t)8) * (int64_t)2) + (((v13 * (int64_t)32) + ((int64_t)4 * v9)) / (int64_t)32)) * (int64_t)128) + ((((v123 % (int64_t)8) * (int64_t)32) + (((v13 * (int64_t)32) + ((int64_t)4 * v9)) % (int64_t)32)) >> (int64_t)1))) = make_uint2(v146, v147);
    }
    int64_t v149 = ((v14 + ((int64_t)2 * v10)) + (int64_t)1);
    if ((v149 < v3) && (v12 == (int64_t)0)) {
      float4 v150 = r15_ptr[0];
      float4 v151 = r16_ptr[0];
      float4 v152 = make_float4((v150).y, (v150).w, (v151).y, (v151).w);
      float4 v153 = r17_ptr[0];
      float4 v154 = r18_ptr[0];
      float4 v155 = make_float4((v153).y, (v153).w, (v154).y, (v154).w);
      float v156 = (v152).x;
      float v157 = __expf(min((v156 * -0x1p+0f/*-1.000000e+00*/), 0x1.4p+6f/*8.000000e+01*/));
      float v158 = __fdividef(v156, (v157 + 0x1p+0f/*1.000000e+00*/));
      float v159 = (v152).y;
      float v160 = __expf(min((v159 * -0x1p+0f/*-1.000000e+00*/), 0x1.4p+6f/*8.000000e+01*/));
      float v161 = __fdividef(v159, (v160 + 0x1p+0f/*1.000000e+00*/));
      float v162 = (v152).z;
      float v163 = __expf(min((v162 * -0x1p+0f/*-1.000000e+00*/), 0x1.4p+6f/*8.000000e+01*/));
      float v164 = __fdividef(v162, (v163 + 0x1p+0f/*1.000000e+00*/));
      float v165 = (v152).w;
      float v166 = __expf(min((v165 * -0x1p+0f/*-1.000000e+00*/), 0x1.4p+6f/*8.000000e+01*/));
      float v167 = __fdividef(v165, (v166 + 0x1p+0f/*1.000000e+00*/));
      float v168 = (v158 * (v155).x);
      float v169 = (v161 * (v155).y);
      float v170 = (v164 * (v155).z);
      float v171 = (v167 * (v155).w);
      uint v172 = pack_half2(min(max(v168, -0x1.ffcp+15f/*-6.550400e+04*/), 0x1.ffcp+15f/*6.550400e+04*/), min(max(v170, -0x1.ffcp+15f/*-6.550400e+04*/), 0x1.ffcp+15f/*6.550400e+04*/));
      uint v173 = pack_half2(min(max(v169, -0x1.ffcp+15f/*-6.550400e+04*/), 0x1.ffcp+15f/*6.550400e+04*/), min(max(v171, -0x1.ffcp+15f/*-6.550400e+04*/), 0x1.ffcp+15f/*6.550400e+04*/));
      *(uint2*)(out + (((((v149 / (int64_t)8) * (int64_t)2) + (((v13 * (int64_t)32) + ((int64_t)4 * v9)) / (int64_t)32)) * (int64_t)128) + ((((v149 % (int64_t)8) * (int64_t)32) + (((v13 * (int64_t)32) + ((int64_t)4 * v9)) % (int64_t)32)) >> (int64_t)1))) = make_uint2(v172, v173);
    }
  }
}

extern "C" __global__ void __launch_bounds__(128) expand_17(int* __restrict__ rows, uchar* __restrict__ matrix, uint* __restrict__ x, uint* __restrict__ out) {
  alignas(64) float4 r15_ptr[1];
  alignas(64) float4 r16_ptr[1];
  alignas(64) float4 r17_ptr[1];
  alignas(64) float4 r18_ptr[1];
  alignas(64) float4 r19_ptr[1];
  alignas(64) float4 r20_ptr[1];
  alignas(64) float4 r21_ptr[1];
  alignas(64) float4 r22_ptr[1];
  alignas(64) float4 r23_ptr[1];
  alignas(64) float4 r24_ptr[1];
  alignas(64) float4 r25_ptr[1];
  alignas(64) float4 r26_ptr[1];
  alignas(64) float4 r27_ptr[1];
  alignas(64) float4 r28_ptr[1];
  alignas(64) float4 r29_ptr[1];
  alignas(64) float4 r30_ptr[1];
  __shared__ alignas(64) float array139_ptr[6144];
  int v2 = rows[(int64_t)0];
  int64_t v3 = ((int64_t)v2);
  int64_t v4 = ((int64_t)((int)blockIdx.x));
  int64_t v5 = ((int64_t)((int)blockIdx.y));
  int64_t v6 = ((int64_t)((int)threadIdx.x));
  int64_t v7 = (v6 / (int64_t)32);
  int64_t v8 = (v6 % (int64_t)32);
  int64_t v9 = (v8 / (int64_t)4);
  int64_t v10 = (v8 % (int64_t)4);
  int64_t v11 = (v7 / (int64_t)4);
  int64_t v12 = (v7 % (int64_t)4);
  int64_t v13 = (v4 + v11);
  int64_t v14 = (v5 * (int64_t)32);
  if ((v14 < v3) && (v13 < (int64_t)2)) {
    r15_ptr[0] = make_float4(0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/);
    r16_ptr[0] = make_float4(0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/);
    r17_ptr[0] = make_float4(0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/);
    r18_ptr[0] = make_float4(0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/);
    r19_ptr[0] = make_float4(0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/);
    r20_ptr[0] = make_float4(0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/);
    r21_ptr[0] = make_float4(0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/);
    r22_ptr[0] = make_float4(0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/);
    r23_ptr[0] = make_float4(0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/);
    r24_ptr[0] = make_float4(0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/);
    r25_ptr[0] = make_float4(0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/);
    r26_ptr[0] = make_float4(0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/);
    r27_ptr[0] = make_float4(0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/);
    r28_ptr[0] = make_float4(0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/);
    r29_ptr[0] = make_float4(0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/);
    r30_ptr[0] = make_float4(0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/);
    int64_t v31 = ((v3 - (int64_t)1) / (int64_t)8);
    int64_t v32 = min((v5 * (int64_t)4), v31);
    int64_t v33 = min(((v5 * (int64_t)4) + (int64_t)1), v31);
    int64_t v34 = min(((v5 * (int64_t)4) + (int64_t)2), v31);
    int64_t v35 = min(((v5 * (int64_t)4) + (int64_t)3), v31);
    for (int64_t i36 = (int64_t)0; i36 < (int64_t)1; ++i36) {
      int64_t v37 = ((i36 * (int64_t)4) + v12);
      int64_t v38 = min(v37, (int64_t)1);
      uint2 v40 = *(uint2*)(((uint*)matrix) + (((((v13 * (int64_t)2) * (int64_t)2176) + (v38 * (int64_t)1088)) >> (int64_t)2) + ((int64_t)2 * v9)));
      uint4 v41 = *(uint4*)(((uint*)matrix) + (((((v13 * (int64_t)2) * (int64_t)2176) + (v38 * (int64_t)1088)) >> (int64_t)2) + (((int64_t)16 + ((v10 * (int64_t)2) * (int64_t)32)) + ((int64_t)4 * v9))));
      uint4 v42 = *(uint4*)(((uint*)matrix) + ((((((v13 * (int64_t)2) * (int64_t)2176) + (v38 * (int64_t)1088)) >> (int64_t)2) + (((int64_t)16 + ((v10 * (int64_t)2) * (int64_t)32)) + ((int64_t)4 * v9))) + (int64_t)32));
      uint2 v43 = *(uint2*)(((uint*)matrix) + ((((((v13 * (int64_t)2) * (int64_t)2176) + (int64_t)2176) + (v38 * (int64_t)1088)) >> (int64_t)2) + ((int64_t)2 * v9)));
      uint4 v44 = *(uint4*)(((uint*)matrix) + ((((((v13 * (int64_t)2) * (int64_t)2176) + (int64_t)2176) + (v38 * (int64_t)1088)) >> (int64_t)2) + (((int64_t)16 + ((v10 * (int64_t)2) * (int64_t)32)) + ((int64_t)4 * v9))));
      uint4 v45 = *(uint4*)(((uint*)matrix) + (((((((v13 * (int64_t)2) * (int64_t)2176) + (int64_t)2176) + (v38 * (int64_t)1088)) >> (int64_t)2) + (((int64_t)16 + ((v10 * (int64_t)2) * (int64_t)32)) + ((int64_t)4 * v9))) + (int64_t)32));
      uint v46 = ((((v40).x >> (uint)0) & (uint)65535) * (uint)65537);
      uint v47 = subtract_half2(((((v41).x >> (uint)0) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v48 = multiply_half2(v47, v46);
      uint v49 = subtract_half2(((((v41).x >> (uint)8) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v50 = multiply_half2(v49, v46);
      uint v51 = subtract_half2(((((v42).x >> (uint)0) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v52 = multiply_half2(v51, v46);
      uint v53 = subtract_half2(((((v42).x >> (uint)8) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v54 = multiply_half2(v53, v46);
      uint v55 = ((((v40).x >> (uint)16) & (uint)65535) * (uint)65537);
      uint v56 = subtract_half2(((((v41).y >> (uint)0) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v57 = multiply_half2(v56, v55);
      uint v58 = subtract_half2(((((v41).y >> (uint)8) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v59 = multiply_half2(v58, v55);
      uint v60 = subtract_half2(((((v42).y >> (uint)0) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v61 = multiply_half2(v60, v55);
      uint v62 = subtract_half2(((((v42).y >> (uint)8) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v63 = multiply_half2(v62, v55);
      uint v64 = ((((v40).y >> (uint)0) & (uint)65535) * (uint)65537);
      uint v65 = subtract_half2(((((v41).z >> (uint)0) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v66 = multiply_half2(v65, v64);
      uint v67 = subtract_half2(((((v41).z >> (uint)8) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v68 = multiply_half2(v67, v64);
      uint v69 = subtract_half2(((((v42).z >> (uint)0) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v70 = multiply_half2(v69, v64);
      uint v71 = subtract_half2(((((v42).z >> (uint)8) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v72 = multiply_half2(v71, v64);
      uint v73 = ((((v40).y >> (uint)16) & (uint)65535) * (uint)65537);
      uint v74 = subtract_half2(((((v41).w >> (uint)0) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v75 = multiply_half2(v74, v73);
      uint v76 = subtract_half2(((((v41).w >> (uint)8) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v77 = multiply_half2(v76, v73);
      uint v78 = subtract_half2(((((v42).w >> (uint)0) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v79 = multiply_half2(v78, v73);
      uint v80 = subtract_half2(((((v42).w >> (uint)8) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v81 = multiply_half2(v80, v73);
      uint v82 = ((((v43).x >> (uint)0) & (uint)65535) * (uint)65537);
      uint v83 = subtract_half2(((((v44).x >> (uint)0) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v84 = multiply_half2(v83, v82);
      uint v85 = subtract_half2(((((v44).x >> (uint)8) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v86 = multiply_half2(v85, v82);
      uint v87 = subtract_half2(((((v45).x >> (uint)0) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v88 = multiply_half2(v87, v82);
      uint v89 = subtract_half2(((((v45).x >> (uint)8) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v90 = multiply_half2(v89, v82);
      uint v91 = ((((v43).x >> (uint)16) & (uint)65535) * (uint)65537);
      uint v92 = subtract_half2(((((v44).y >> (uint)0) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v93 = multiply_half2(v92, v91);
      uint v94 = subtract_half2(((((v44).y >> (uint)8) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v95 = multiply_half2(v94, v91);
      uint v96 = subtract_half2(((((v45).y >> (uint)0) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v97 = multiply_half2(v96, v91);
      uint v98 = subtract_half2(((((v45).y >> (uint)8) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v99 = multiply_half2(v98, v91);
      uint v100 = ((((v43).y >> (uint)0) & (uint)65535) * (uint)65537);
      uint v101 = subtract_half2(((((v44).z >> (uint)0) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v102 = multiply_half2(v101, v100);
      uint v103 = subtract_half2(((((v44).z >> (uint)8) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v104 = multiply_half2(v103, v100);
      uint v105 = subtract_half2(((((v45).z >> (uint)0) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v106 = multiply_half2(v105, v100);
      uint v107 = subtract_half2(((((v45).z >> (uint)8) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v108 = multiply_half2(v107, v100);
      uint v109 = ((((v43).y >> (uint)16) & (uint)65535) * (uint)65537);
      uint v110 = subtract_half2(((((v44).w >> (uint)0) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v111 = multiply_half2(v110, v109);
      uint v112 = subtract_half2(((((v44).w >> (uint)8) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v113 = multiply_half2(v112, v109);
      uint v114 = subtract_half2(((((v45).w >> (uint)0) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v115 = multiply_half2(v114, v109);
      uint v116 = subtract_half2(((((v45).w >> (uint)8) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v117 = multiply_half2(v116, v109);
      uint4 v119 = *(uint4*)(x + ((((v32 * (int64_t)2) + v38) * (int64_t)128) + ((int64_t)4 * v8)));
      uint v120 = ((v37 < (int64_t)2) ? (v119).x : (uint)0);
      uint v121 = ((v37 < (int64_t)2) ? (v119).y : (uint)0);
      uint v122 = ((v37 < (int64_t)2) ? (v119).z : (uint)0);
      uint v123 = ((v37 < (int64_t)2) ? (v119).w : (uint)0);
      mma_16x8x16((&(r15_ptr[0])), v48, v57, v50, v59, v120, v121);
      mma_16x8x16((&(r15_ptr[0])), v52, v61, v54, v63, v122, v123);
      mma_16x8x16((&(r19_ptr[0])), v66, v75, v68, v77, v120, v121);
      mma_16x8x16((&(r19_ptr[0])), v70, v79, v72, v81, v122, v123);
      mma_16x8x16((&(r23_ptr[0])), v84, v93, v86, v95, v120, v121);
      mma_16x8x16((&(r23_ptr[0])), v88, v97, v90, v99, v122, v123);
      mma_16x8x16((&(r27_ptr[0])), v102, v111, v104, v113, v120, v121);
      mma_16x8x16((&(r27_ptr[0])), v106, v115, v108, v117, v122, v123);
      uint4 v124 = *(uint4*)(x + ((((v33 * (int64_t)2) + v38) * (int64_t)128) + ((int64_t)4 * v8)));
      uint v125 = ((v37 < (int64_t)2) ? (v124).x : (uint)0);
      uint v126 = ((v37 < (int64_t)2) ? (v124).y : (uint)0);
      uint v127 = ((v37 < (int64_t)2) ? (v124).z : (uint)0);
      uint v128 = ((v37 < (int64_t)2) ? (v124).w : (uint)0);
      mma_16x8x16((&(r16_ptr[0])), v48, v57, v50, v59, v125, v126);
      mma_16x8x16((&(r16_ptr[0])), v52, v61, v54, v63, v127, v128);
      mma_16x8x16((&(r20_ptr[0])), v66, v75, v68, v77, v125, v126);
      mma_16x8x16((&(r20_ptr[0])), v70, v79, v72, v81, v127, v128);
      mma_16x8x16((&(r24_ptr[0])), v84, v93, v86, v95, v125, v126);
      mma_16x8x16((&(r24_ptr[0])), v88, v97, v90, v99, v127, v128);
      mma_16x8x16((&(r28_ptr[0])), v102, v111, v104, v113, v125, v126);
      mma_16x8x16((&(r28_ptr[0])), v106, v115, v108, v117, v127, v128);
      uint4 v129 = *(uint4*)(x + ((((v34 * (int64_t)2) + v38) * (int64_t)128) + ((int64_t)4 * v8)));
      uint v130 = ((v37 < (int64_t)2) ? (v129).x : (uint)0);
      uint v131 = ((v37 < (int64_t)2) ? (v129).y : (uint)0);
      uint v132 = ((v37 < (int64_t)2) ? (v129).z : (uint)0);
      uint v133 = ((v37 < (int64_t)2) ? (v129).w : (uint)0);
      mma_16x8x16((&(r17_ptr[0])), v48, v57, v50, v59, v130, v131);
      mma_16x8x16((&(r17_ptr[0])), v52, v61, v54, v63, v132, v133);
      mma_16x8x16((&(r21_ptr[0])), v66, v75, v68, v77, v130, v131);
      mma_16x8x16((&(r21_ptr[0])), v70, v79, v72, v81, v132, v133);
      mma_16x8x16((&(r25_ptr[0])), v84, v93, v86, v95, v130, v131);
      mma_16x8x16((&(r25_ptr[0])), v88, v97, v90, v99, v132, v133);
      mma_16x8x16((&(r29_ptr[0])), v102, v111, v104, v113, v130, v131);
      mma_16x8x16((&(r29_ptr[0])), v106, v115, v108, v117, v132, v133);
      uint4 v134 = *(uint4*)(x + ((((v35 * (int64_t)2) + v38) * (int64_t)128) + ((int64_t)4 * v8)));
      uint v135 = ((v37 < (int64_t)2) ? (v134).x : (uint)0);
      uint v136 = ((v37 < (int64_t)2) ? (v134).y : (uint)0);
      uint v137 = ((v37 < (int64_t)2) ? (v134).z : (uint)0);
      uint v138 = ((v37 < (int64_t)2) ? (v134).w : (uint)0);
      mma_16x8x16((&(r18_ptr[0])), v48, v57, v50, v59, v135, v136);
      mma_16x8x16((&(r18_ptr[0])), v52, v61, v54, v63, v137, v138);
      mma_16x8x16((&(r22_ptr[0])), v66, v75, v68, v77, v135, v136);
      mma_16x8x16((&(r22_ptr[0])), v70, v79, v72, v81, v137, v138);
      mma_16x8x16((&(r26_ptr[0])), v84, v93, v86, v95, v135, v136);
      mma_16x8x16((&(r26_ptr[0])), v88, v97, v90, v99, v137, v138);
      mma_16x8x16((&(r30_ptr[0])), v102, v111, v104, v113, v135, v136);
      mma_16x8x16((&(r30_ptr[0])), v106, v115, v108, v117, v137, v138);
    }
    if (v7 > (int64_t)0) {
      float4 v140 = r15_ptr[0];
      *(float4*)(array139_ptr + (((((v7 - (int64_t)1) * (int64_t)16) * (int64_t)32) + v8) * (int64_t)4)) = v140;
      float4 v141 = r16_ptr[0];
      *(float4*)(array139_ptr + ((((((v7 - (int64_t)1) * (int64_t)16) + (int64_t)1) * (int64_t)32) + v8) * (int64_t)4)) = v141;
      float4 v142 = r17_ptr[0];
      *(float4*)(array139_ptr + ((((((v7 - (int64_t)1) * (int64_t)16) + (int64_t)2) * (int64_t)32) + v8) * (int64_t)4)) = v142;
      float4 v143 = r18_ptr[0];
      *(float4*)(array139_ptr + ((((((v7 - (int64_t)1) * (int64_t)16) + (int64_t)3) * (int64_t)32) + v8) * (int64_t)4)) = v143;
      float4 v144 = r19_ptr[0];
      *(float4*)(array139_ptr + ((((((v7 - (int64_t)1) * (int64_t)16) + (int64_t)4) * (int64_t)32) + v8) * (int64_t)4)) = v144;
      float4 v145 = r20_ptr[0];
      *(float4*)(array139_ptr + ((((((v7 - (int64_t)1) * (int64_t)16) + (int64_t)5) * (int64_t)32) + v8) * (int64_t)4)) = v145;
      float4 v146 = r21_ptr[0];
      *(float4*)(array139_ptr + ((((((v7 - (int64_t)1) * (int64_t)16) + (int64_t)6) * (int64_t)32) + v8) * (int64_t)4)) = v146;
      float4 v147 = r22_ptr[0];
      *(float4*)(array139_ptr + ((((((v7 - (int64_t)1) * (int64_t)16) + (int64_t)7) * (int64_t)32) + v8) * (int64_t)4)) = v147;
      float4 v148 = r23_ptr[0];
      *(float4*)(array139_ptr + ((((((v7 - (int64_t)1) * (int64_t)16) + (int64_t)8) * (int64_t)32) + v8) * (int64_t)4)) = v148;
      float4 v149 = r24_ptr[0];
      *(float4*)(array139_ptr + ((((((v7 - (int64_t)1) * (int64_t)16) + (int64_t)9) * (int64_t)32) + v8) * (int64_t)4)) = v149;
      float4 v150 = r25_ptr[0];
      *(float4*)(array139_ptr + ((((((v7 - (int64_t)1) * (int64_t)16) + (int64_t)10) * (int64_t)32) + v8) * (int64_t)4)) = v150;
      float4 v151 = r26_ptr[0];
      *(float4*)(array139_ptr + ((((((v7 - (int64_t)1) * (int64_t)16) + (int64_t)11) * (int64_t)32) + v8) * (int64_t)4)) = v151;
      float4 v152 = r27_ptr[0];
      *(float4*)(array139_ptr + ((((((v7 - (int64_t)1) * (int64_t)16) + (int64_t)12) * (int64_t)32) + v8) * (int64_t)4)) = v152;
      float4 v153 = r28_ptr[0];
      *(float4*)(array139_ptr + ((((((v7 - (int64_t)1) * (int64_t)16) + (int64_t)13) * (int64_t)32) + v8) * (int64_t)4)) = v153;
      float4 v154 = r29_ptr[0];
      *(float4*)(array139_ptr + ((((((v7 - (int64_t)1) * (int64_t)16) + (int64_t)14) * (int64_t)32) + v8) * (int64_t)4)) = v154;
      float4 v155 = r30_ptr[0];
      *(float4*)(array139_ptr + ((((((v7 - (int64_t)1) * (int64_t)16) + (int64_t)15) * (int64_t)32) + v8) * (int64_t)4)) = v155;
    }
    __syncthreads();
    if (v7 == (int64_t)0) {
      for (int64_t i156 = (int64_t)0; i156 < (int64_t)3; ++i156) {
        float4 v157 = r15_ptr[0];
        float4 v158 = *(float4*)(array139_ptr + ((((i156 * (int64_t)16) * (int64_t)32) + v8) * (int64_t)4));
        float4 __1;
          __1.x = (v157.x+v158.x);
          __1.y = (v157.y+v158.y);
          __1.z = (v157.z+v158.z);
          __1.w = (v157.w+v158.w);
        r15_ptr[0] = __1;
        float4 v159 = r16_ptr[0];
        float4 v160 = *(float4*)(array139_ptr + (((((i156 * (int64_t)16) + (int64_t)1) * (int64_t)32) + v8) * (int64_t)4));
        float4 __2;
          __2.x = (v159.x+v160.x);
          __2.y = (v159.y+v160.y);
          __2.z = (v159.z+v160.z);
          __2.w = (v159.w+v160.w);
        r16_ptr[0] = __2;
        float4 v161 = r17_ptr[0];
        float4 v162 = *(float4*)(array139_ptr + (((((i156 * (int64_t)16) + (int64_t)2) * (int64_t)32) + v8) * (int64_t)4));
        float4 __3;
          __3.x = (v161.x+v162.x);
          __3.y = (v161.y+v162.y);
          __3.z = (v161.z+v162.z);
          __3.w = (v161.w+v162.w);
        r17_ptr[0] = __3;
        float4 v163 = r18_ptr[0];
        float4 v164 = *(float4*)(array139_ptr + (((((i156 * (int64_t)16) + (int64_t)3) * (int64_t)32) + v8) * (int64_t)4));
        float4 __4;
          __4.x = (v163.x+v164.x);
          __4.y = (v163.y+v164.y);
          __4.z = (v163.z+v164.z);
          __4.w = (v163.w+v164.w);
        r18_ptr[0] = __4;
        float4 v165 = r19_ptr[0];
        float4 v166 = *(float4*)(array139_ptr + (((((i156 * (int64_t)16) + (int64_t)4) * (int64_t)32) + v8) * (int64_t)4));
        float4 __5;
          __5.x = (v165.x+v166.x);
          __5.y = (v165.y+v166.y);
          __5.z = (v165.z+v166.z);
          __5.w = (v165.w+v166.w);
        r19_ptr[0] = __5;
        float4 v167 = r20_ptr[0];
        float4 v168 = *(float4*)(array139_ptr + (((((i156 * (int64_t)16) + (int64_t)5) * (int64_t)32) + v8) * (int64_t)4));
        float4 __6;
          __6.x = (v167.x+v168.x);
          __6.y = (v167.y+v168.y);
          __6.z = (v167.z+v168.z);
          __6.w = (v167.w+v168.w);
        r20_ptr[0] = __6;
        float4 v169 = r21_ptr[0];
        float4 v170 = *(float4*)(array139_ptr + (((((i156 * (int64_t)16) + (int64_t)6) * (int64_t)32) + v8) * (int64_t)4));
        float4 __7;
          __7.x = (v169.x+v170.x);
          __7.y = (v169.y+v170.y);
          __7.z = (v169.z+v170.z);
          __7.w = (v169.w+v170.w);
        r21_ptr[0] = __7;
        float4 v171 = r22_ptr[0];
        float4 v172 = *(float4*)(array139_ptr + (((((i156 * (int64_t)16) + (int64_t)7) * (int64_t)32) + v8) * (int64_t)4));
        float4 __8;
          __8.x = (v171.x+v172.x);
          __8.y = (v171.y+v172.y);
          __8.z = (v171.z+v172.z);
          __8.w = (v171.w+v172.w);
        r22_ptr[0] = __8;
        float4 v173 = r23_ptr[0];
        float4 v174 = *(float4*)(array139_ptr + (((((i156 * (int64_t)16) + (int64_t)8) * (int64_t)32) + v8) * (int64_t)4));
        float4 __9;
          __9.x = (v173.x+v174.x);
          __9.y = (v173.y+v174.y);
          __9.z = (v173.z+v174.z);
          __9.w = (v173.w+v174.w);
        r23_ptr[0] = __9;
        float4 v175 = r24_ptr[0];
        float4 v176 = *(float4*)(array139_ptr + (((((i156 * (int64_t)16) + (int64_t)9) * (int64_t)32) + v8) * (int64_t)4));
        float4 __10;
          __10.x = (v175.x+v176.x);
          __10.y = (v175.y+v176.y);
          __10.z = (v175.z+v176.z);
          __10.w = (v175.w+v176.w);
        r24_ptr[0] = __10;
        float4 v177 = r25_ptr[0];
        float4 v178 = *(float4*)(array139_ptr + (((((i156 * (int64_t)16) + (int64_t)10) * (int64_t)32) + v8) * (int64_t)4));
        float4 __11;
          __11.x = (v177.x+v178.x);
          __11.y = (v177.y+v178.y);
          __11.z = (v177.z+v178.z);
          __11.w = (v177.w+v178.w);
        r25_ptr[0] = __11;
        float4 v179 = r26_ptr[0];
        float4 v180 = *(float4*)(array139_ptr + (((((i156 * (int64_t)16) + (int64_t)11) * (int64_t)32) + v8) * (int64_t)4));
        float4 __12;
          __12.x = (v179.x+v180.x);
          __12.y = (v179.y+v180.y);
          __12.z = (v179.z+v180.z);
          __12.w = (v179.w+v180.w);
        r26_ptr[0] = __12;
        float4 v181 = r27_ptr[0];
        float4 v182 = *(float4*)(array139_ptr + (((((i156 * (int64_t)16) + (int64_t)12) * (int64_t)32) + v8) * (int64_t)4));
        float4 __13;
          __13.x = (v181.x+v182.x);
          __13.y = (v181.y+v182.y);
          __13.z = (v181.z+v182.z);
          __13.w = (v181.w+v182.w);
        r27_ptr[0] = __13;
        float4 v183 = r28_ptr[0];
        float4 v184 = *(float4*)(array139_ptr + (((((i156 * (int64_t)16) + (int64_t)13) * (int64_t)32) + v8) * (int64_t)4));
        float4 __14;
          __14.x = (v183.x+v184.x);
          __14.y = (v183.y+v184.y);
          __14.z = (v183.z+v184.z);
          __14.w = (v183.w+v184.w);
        r28_ptr[0] = __14;
        float4 v185 = r29_ptr[0];
        float4 v186 = *(float4*)(array139_ptr + (((((i156 * (int64_t)16) + (int64_t)14) * (int64_t)32) + v8) * (int64_t)4));
        float4 __15;
          __15.x = (v185.x+v186.x);
          __15.y = (v185.y+v186.y);
          __15.z = (v185.z+v186.z);
          __15.w = (v185.w+v186.w);
        r29_ptr[0] = __15;
        float4 v187 = r30_ptr[0];
        float4 v188 = *(float4*)(array139_ptr + (((((i156 * (int64_t)16) + (int64_t)15) * (int64_t)32) + v8) * (int64_t)4));
        float4 __16;
          __16.x = (v187.x+v188.x);
          __16.y = (v187.y+v188.y);
          __16.z = (v187.z+v188.z);
          __16.w = (v187.w+v188.w);
        r30_ptr[0] = __16;
      }
    }
    int64_t v189 = (v14 + ((int64_t)2 * v10));
    if ((v189 < v3) && (v12 == (int64_t)0)) {
      float4 v190 = r15_ptr[0];
      float4 v191 = r19_ptr[0];
      float4 v192 = make_float4((v190).x, (v190).z, (v191).x, (v191).z);
      float4 v193 = r23_ptr[0];
      float4 v194 = r27_ptr[0];
      float4 v195 = make_float4((v193).x, (v193).z, (v194).x, (v194).z);
      float v196 = (v192).x;
      float v197 = __expf(min((v196 * -0x1p+0f/*-1.000000e+00*/), 0x1.4p+6f/*8.000000e+01*/));
      float v198 = __fdividef(v196, (v197 + 0x1p+0f/*1.000000e+00*/));
      float v199 = (v192).y;
      float v200 = __expf(min((v199 * -0x1p+0f/*-1.000000e+00*/), 0x1.4p+6f/*8.000000e+01*/));
      float v201 = __fdividef(v199, (v200 + 0x1p+0f/*1.000000e+00*/));
      float v202 = (v192).z;
      float v203 = __expf(min((v202 * -0x1p+0f/*-1.000000e+00*/), 0x1.4p+6f/*8.000000e+01*/));
      float v204 = __fdividef(v202, (v203 + 0x1p+0f/*1.000000e+00*/));
      float v205 = (v192).w;
      float v206 = __expf(min((v205 * -0x1p+0f/*-1.000000e+00*/), 0x1.4p+6f/*8.000000e+01*/));
      float v207 = __fdividef(v205, (v206 + 0x1p+0f/*1.000000e+00*/));
      float v208 = (v198 * (v195).x);
      float v209 = (v201 * (v195).y);
      float v210 = (v204 * (v195).z);
      float v211 = (v207 * (v195).w);
      uint v212 = pack_half2(min(max(v208, -0x1.ffcp+15f/*-6.550400e+04*/), 0x1.ffcp+15f/*6.550400e+04*/), min(max(v210, -0x1.ffcp+15f/*-6.550400e+04*/), 0x1.ffcp+15f/*6.550400e+04*/));
      uint v213 = pack_half2(min(max(v209, -0x1.ffcp+15f/*-6.550400e+04*/), 0x1.ffcp+15f/*6.550400e+04*/), min(max(v211, -0x1.ffcp+15f/*-6.550400e+04*/), 0x1.ffcp+15f/*6.550400e+04*/));
      *(uint2*)(out + (((((v189 / (int64_t)8) * (int64_t)2) + (((v13 * (int64_t)32) + ((int64_t)4 * v9)) / (int64_t)32)) * (int64_t)128) + ((((v189 % (int64_t)8) * (int64_t)32) + (((v13 * (int64_t)32) + ((int64_t)4 * v9)) % (int64_t)32)) >> (int64_t)1))) = make_uint2(v212, v213);
    }
    int64_t v215 = ((v14 + ((int64_t)2 * v10)) + (int64_t)1);
    if ((v215 < v3) && (v12 == (int64_t)0)) {
      float4 v216 = r15_ptr[0];
      float4 v217 = r19_ptr[0];
      float4 v218 = make_float4((v216).y, (v216).w, (v217).y, (v217).w);
      float4 v219 = r23_ptr[0];
      float4 v220 = r27_ptr[0];
      float4 v221 = make_float4((v219).y, (v219).w, (v220).y, (v220).w);
      float v222 = (v218).x;
      float v223 = __expf(min((v222 * -0x1p+0f/*-1.000000e+00*/), 0x1.4p+6f/*8.000000e+01*/));
      float v224 = __fdividef(v222, (v223 + 0x1p+0f/*1.000000e+00*/));
      float v225 = (v218).y;
      float v226 = __expf(min((v225 * -0x1p+0f/*-1.000000e+00*/), 0x1.4p+6f/*8.000000e+01*/));
      float v227 = __fdividef(v225, (v226 + 0x1p+0f/*1.000000e+00*/));
      float v228 = (v218).z;
      float v229 = __expf(min((v228 * -0x1p+0f/*-1.000000e+00*/), 0x1.4p+6f/*8.000000e+01*/));
      float v230 = __fdividef(v228, (v229 + 0x1p+0f/*1.000000e+00*/));
      float v231 = (v218).w;
      float v232 = __expf(min((v231 * -0x1p+0f/*-1.000000e+00*/), 0x1.4p+6f/*8.000000e+01*/));
      float v233 = __fdividef(v231, (v232 + 0x1p+0f/*1.000000e+00*/));
      float v234 = (v224 * (v221).x);
      float v235 = (v227 * (v221).y);
      float v236 = (v230 * (v221).z);
      float v237 = (v233 * (v221).w);
      uint v238 = pack_half2(min(max(v234, -0x1.ffcp+15f/*-6.550400e+04*/), 0x1.ffcp+15f/*6.550400e+04*/), min(max(v236, -0x1.ffcp+15f/*-6.550400e+04*/), 0x1.ffcp+15f/*6.550400e+04*/));
      uint v239 = pack_half2(min(max(v235, -0x1.ffcp+15f/*-6.550400e+04*/), 0x1.ffcp+15f/*6.550400e+04*/), min(max(v237, -0x1.ffcp+15f/*-6.550400e+04*/), 0x1.ffcp+15f/*6.550400e+04*/));
      *(uint2*)(out + (((((v215 / (int64_t)8) * (int64_t)2) + (((v13 * (int64_t)32) + ((int64_t)4 * v9)) / (int64_t)32)) * (int64_t)128) + ((((v215 % (int64_t)8) * (int64_t)32) + (((v13 * (int64_t)32) + ((int64_t)4 * v9)) % (int64_t)32)) >> (int64_t)1))) = make_uint2(v238, v239);
    }
    int64_t v240 = ((v14 + (int64_t)8) + ((int64_t)2 * v10));
    if ((v240 < v3) && (v12 == (int64_t)0)) {
      float4 v241 = r16_ptr[0];
      float4 v242 = r20_ptr[0];
      float4 v243 = make_float4((v241).x, (v241).z, (v242).x, (v242).z);
      float4 v244 = r24_ptr[0];
      float4 v245 = r28_ptr[0];
      float4 v246 = make_float4((v244).x, (v244).z, (v245).x, (v245).z);
      float v247 = (v243).x;
      float v248 = __expf(min((v247 * -0x1p+0f/*-1.000000e+00*/), 0x1.4p+6f/*8.000000e+01*/));
      float v249 = __fdividef(v247, (v248 + 0x1p+0f/*1.000000e+00*/));
      float v250 = (v243).y;
      float v251 = __expf(min((v250 * -0x1p+0f/*-1.000000e+00*/), 0x1.4p+6f/*8.000000e+01*/));
      float v252 = __fdividef(v250, (v251 + 0x1p+0f/*1.000000e+00*/));
      float v253 = (v243).z;
      float v254 = __expf(min((v253 * -0x1p+0f/*-1.000000e+00*/), 0x1.4p+6f/*8.000000e+01*/));
      float v255 = __fdividef(v253, (v254 + 0x1p+0f/*1.000000e+00*/));
      float v256 = (v243).w;
      float v257 = __expf(min((v256 * -0x1p+0f/*-1.000000e+00*/), 0x1.4p+6f/*8.000000e+01*/));
      float v258 = __fdividef(v256, (v257 + 0x1p+0f/*1.000000e+00*/));
      float v259 = (v249 * (v246).x);
      float v260 = (v252 * (v246).y);
      float v261 = (v255 * (v246).z);
      float v262 = (v258 * (v246).w);
      uint v263 = pack_half2(min(max(v259, -0x1.ffcp+15f/*-6.550400e+04*/), 0x1.ffcp+15f/*6.550400e+04*/), min(max(v261, -0x1.ffcp+15f/*-6.550400e+04*/), 0x1.ffcp+15f/*6.550400e+04*/));
      uint v264 = pack_half2(min(max(v260, -0x1.ffcp+15f/*-6.550400e+04*/), 0x1.ffcp+15f/*6.550400e+04*/), min(max(v262, -0x1.ffcp+15f/*-6.550400e+04*/), 0x1.ffcp+15f/*6.550400e+04*/));
      *(uint2*)(out + (((((v240 / (int64_t)8) * (int64_t)2) + (((v13 * (int64_t)32) + ((int64_t)4 * v9)) / (int64_t)32)) * (int64_t)128) + ((((v240 % (int64_t)8) * (int64_t)32) + (((v13 * (int64_t)32) + ((int64_t)4 * v9)) % (int64_t)32)) >> (int64_t)1))) = make_uint2(v263, v264);
    }
    int64_t v265 = (((v14 + (int64_t)8) + ((int64_t)2 * v10)) + (int64_t)1);
    if ((v265 < v3) && (v12 == (int64_t)0)) {
      float4 v266 = r16_ptr[0];
      float4 v267 = r20_ptr[0];
      float4 v268 = make_float4((v266).y, (v266).w, (v267).y, (v267).w);
      float4 v269 = r24_ptr[0];
      float4 v270 = r28_ptr[0];
      float4 v271 = make_float4((v269).y, (v269).w, (v270).y, (v270).w);
      float v272 = (v268).x;
      float v273 = __expf(min((v272 * -0x1p+0f/*-1.000000e+00*/), 0x1.4p+6f/*8.000000e+01*/));
      float v274 = __fdividef(v272, (v273 + 0x1p+0f/*1.000000e+00*/));
      float v275 = (v268).y;
      float v276 = __expf(min((v275 * -0x1p+0f/*-1.000000e+00*/), 0x1.4p+6f/*8.000000e+01*/));
      float v277 = __fdividef(v275, (v276 + 0x1p+0f/*1.000000e+00*/));
      float v278 = (v268).z;
      float v279 = __expf(min((v278 * -0x1p+0f/*-1.000000e+00*/), 0x1.4p+6f/*8.000000e+01*/));
      float v280 = __fdividef(v278, (v279 + 0x1p+0f/*1.000000e+00*/));
      float v281 = (v268).w;
      float v282 = __expf(min((v281 * -0x1p+0f/*-1.000000e+00*/), 0x1.4p+6f/*8.000000e+01*/));
      float v283 = __fdividef(v281, (v282 + 0x1p+0f/*1.000000e+00*/));
      float v284 = (v274 * (v271).x);
      float v285 = (v277 * (v271).y);
      float v286 = (v280 * (v271).z);
      float v287 = (v283 * (v271).w);
      uint v288 = pack_half2(min(max(v284, -0x1.ffcp+15f/*-6.550400e+04*/), 0x1.ffcp+15f/*6.550400e+04*/), min(max(v286, -0x1.ffcp+15f/*-6.550400e+04*/), 0x1.ffcp+15f/*6.550400e+04*/));
      uint v289 = pack_half2(min(max(v285, -0x1.ffcp+15f/*-6.550400e+04*/), 0x1.ffcp+15f/*6.550400e+04*/), min(max(v287, -0x1.ffcp+15f/*-6.550400e+04*/), 0x1.ffcp+15f/*6.550400e+04*/));
      *(uint2*)(out + (((((v265 / (int64_t)8) * (int64_t)2) + (((v13 * (int64_t)32) + ((int64_t)4 * v9)) / (int64_t)32)) * (int64_t)128) + ((((v265 % (int64_t)8) * (int64_t)32) + (((v13 * (int64_t)32) + ((int64_t)4 * v9)) % (int64_t)32)) >> (int64_t)1))) = make_uint2(v288, v289);
    }
    int64_t v290 = ((v14 + (int64_t)16) + ((int64_t)2 * v10));
    if ((v290 < v3) && (v12 == (int64_t)0)) {
      float4 v291 = r17_ptr[0];
      float4 v292 = r21_ptr[0];
      float4 v293 = make_float4((v291).x, (v291).z, (v292).x, (v292).z);
      float4 v294 = r25_ptr[0];
      float4 v295 = r29_ptr[0];
      float4 v296 = make_float4((v294).x, (v294).z, (v295).x, (v295).z);
      float v297 = (v293).x;
      float v298 = __expf(min((v297 * -0x1p+0f/*-1.000000e+00*/), 0x1.4p+6f/*8.000000e+01*/));
      float v299 = __fdividef(v297, (v298 + 0x1p+0f/*1.000000e+00*/));
      float v300 = (v293).y;
      float v301 = __expf(min((v300 * -0x1p+0f/*-1.000000e+00*/), 0x1.4p+6f/*8.000000e+01*/));
      float v302 = __fdividef(v300, (v301 + 0x1p+0f/*1.000000e+00*/));
      float v303 = (v293).z;
      float v304 = __expf(min((v303 * -0x1p+0f/*-1.000000e+00*/), 0x1.4p+6f/*8.000000e+01*/));
      float v305 = __fdividef(v303, (v304 + 0x1p+0f/*1.000000e+00*/));
      float v306 = (v293).w;
      float v307 = __expf(min((v306 * -0x1p+0f/*-1.000000e+00*/), 0x1.4p+6f/*8.000000e+01*/));
      float v308 = __fdividef(v306, (v307 + 0x1p+0f/*1.000000e+00*/));
      float v309 = (v299 * (v296).x);
      float v310 = (v302 * (v296).y);
      float v311 = (v305 * (v296).z);
      float v312 = (v308 * (v296).w);
      uint v313 = pack_half2(min(max(v309, -0x1.ffcp+15f/*-6.550400e+04*/), 0x1.ffcp+15f/*6.550400e+04*/), min(max(v311, -0x1.ffcp+15f/*-6.550400e+04*/), 0x1.ffcp+15f/*6.550400e+04*/));
      uint v314 = pack_half2(min(max(v310, -0x1.ffcp+15f/*-6.550400e+04*/), 0x1.ffcp+15f/*6.550400e+04*/), min(max(v312, -0x1.ffcp+15f/*-6.550400e+04*/), 0x1.ffcp+15f/*6.550400e+04*/));
      *(uint2*)(out + (((((v290 / (int64_t)8) * (int64_t)2) + (((v13 * (int64_t)32) + ((int64_t)4 * v9)) / (int64_t)32)) * (int64_t)128) + ((((v290 % (int64_t)8) * (int64_t)32) + (((v13 * (int64_t)32) + ((int64_t)4 * v9)) % (int64_t)32)) >> (int64_t)1))) = make_uint2(v313, v314);
    }
    int64_t v315 = (((v14 + (int64_t)16) + ((int64_t)2 * v10)) + (int64_t)1);
    if ((v315 < v3) && (v12 == (int64_t)0)) {
      float4 v316 = r17_ptr[0];
      float4 v317 = r21_ptr[0];
      float4 v318 = make_float4((v316).y, (v316).w, (v317).y, (v317).w);
      float4 v319 = r25_ptr[0];
      float4 v320 = r29_ptr[0];
      float4 v321 = make_float4((v319).y, (v319).w, (v320).y, (v320).w);
      float v322 = (v318).x;
      float v323 = __expf(min((v322 * -0x1p+0f/*-1.000000e+00*/), 0x1.4p+6f/*8.000000e+01*/));
      float v324 = __fdividef(v322, (v323 + 0x1p+0f/*1.000000e+00*/));
      float v325 = (v318).y;
      float v326 = __expf(min((v325 * -0x1p+0f/*-1.000000e+00*/), 0x1.4p+6f/*8.000000e+01*/));
      float v327 = __fdividef(v325, (v326 + 0x1p+0f/*1.000000e+00*/));
      float v328 = (v318).z;
      float v329 = __expf(min((v328 * -0x1p+0f/*-1.000000e+00*/), 0x1.4p+6f/*8.000000e+01*/));
      float v330 = __fdividef(v328, (v329 + 0x1p+0f/*1.000000e+00*/));
      float v331 = (v318).w;
      float v332 = __expf(min((v331 * -0x1p+0f/*-1.000000e+00*/), 0x1.4p+6f/*8.000000e+01*/));
      float v333 = __fdividef(v331, (v332 + 0x1p+0f/*1.000000e+00*/));
      float v334 = (v324 * (v321).x);
      float v335 = (v327 * (v321).y);
      float v336 = (v330 * (v321).z);
      float v337 = (v333 * (v321).w);
      uint v338 = pack_half2(min(max(v334, -0x1.ffcp+15f/*-6.550400e+04*/), 0x1.ffcp+15f/*6.550400e+04*/), min(max(v336, -0x1.ffcp+15f/*-6.550400e+04*/), 0x1.ffcp+15f/*6.550400e+04*/));
      uint v339 = pack_half2(min(max(v335, -0x1.ffcp+15f/*-6.550400e+04*/), 0x1.ffcp+15f/*6.550400e+04*/), min(max(v337, -0x1.ffcp+15f/*-6.550400e+04*/), 0x1.ffcp+15f/*6.550400e+04*/));
      *(uint2*)(out + (((((v315 / (int64_t)8) * (int64_t)2) + (((v13 * (int64_t)32) + ((int64_t)4 * v9)) / (int64_t)32)) * (int64_t)128) + ((((v315 % (int64_t)8) * (int64_t)32) + (((v13 * (int64_t)32) + ((int64_t)4 * v9)) % (int64_t)32)) >> (int64_t)1))) = make_uint2(v338, v339);
    }
    int64_t v340 = ((v14 + (int64_t)24) + ((int64_t)2 * v10));
    if ((v340 < v3) && (v12 == (int64_t)0)) {
      float4 v341 = r18_ptr[0];
      float4 v342 = r22_ptr[0];
      float4 v343 = make_float4((v341).x, (v341).z, (v342).x, (v342).z);
      float4 v344 = r26_ptr[0];
      float4 v345 = r30_ptr[0];
      float4 v346 = make_float4((v344).x, (v344).z, (v345).x, (v345).z);
      float v347 = (v343).x;
      float v348 = __expf(min((v347 * -0x1p+0f/*-1.000000e+00*/), 0x1.4p+6f/*8.000000e+01*/));
      float v349 = __fdividef(v347, (v348 + 0x1p+0f/*1.000000e+00*/));
      float v350 = (v343).y;
      float v351 = __expf(min((v350 * -0x1p+0f/*-1.000000e+00*/), 0x1.4p+6f/*8.000000e+01*/));
      float v352 = __fdividef(v350, (v351 + 0x1p+0f/*1.000000e+00*/));
      float v353 = (v343).z;
      float v354 = __expf(min((v353 * -0x1p+0f/*-1.000000e+00*/), 0x1.4p+6f/*8.000000e+01*/));
      float v355 = __fdividef(v353, (v354 + 0x1p+0f/*1.000000e+00*/));
      float v356 = (v343).w;
      float v357 = __expf(min((v356 * -0x1p+0f/*-1.000000e+00*/), 0x1.4p+6f/*8.000000e+01*/));
      float v358 = __fdividef(v356, (v357 + 0x1p+0f/*1.000000e+00*/));
      float v359 = (v349 * (v346).x);
      float v360 = (v352 * (v346).y);
      float v361 = (v355 * (v346).z);
      float v362 = (v358 * (v346).w);
      uint v363 = pack_half2(min(max(v359, -0x1.ffcp+15f/*-6.550400e+04*/), 0x1.ffcp+15f/*6.550400e+04*/), min(max(v361, -0x1.ffcp+15f/*-6.550400e+04*/), 0x1.ffcp+15f/*6.550400e+04*/));
      uint v364 = pack_half2(min(max(v360, -0x1.ffcp+15f/*-6.550400e+04*/), 0x1.ffcp+15f/*6.550400e+04*/), min(max(v362, -0x1.ffcp+15f/*-6.550400e+04*/), 0x1.ffcp+15f/*6.550400e+04*/));
      *(uint2*)(out + (((((v340 / (int64_t)8) * (int64_t)2) + (((v13 * (int64_t)32) + ((int64_t)4 * v9)) / (int64_t)32)) * (int64_t)128) + ((((v340 % (int64_t)8) * (int64_t)32) + (((v13 * (int64_t)32) + ((int64_t)4 * v9)) % (int64_t)32)) >> (int64_t)1))) = make_uint2(v363, v364);
    }
    int64_t v365 = (((v14 + (int64_t)24) + ((int64_t)2 * v10)) + (int64_t)1);
    if ((v365 < v3) && (v12 == (int64_t)0)) {
      float4 v366 = r18_ptr[0];
      float4 v367 = r22_ptr[0];
      float4 v368 = make_float4((v366).y, (v366).w, (v367).y, (v367).w);
      float4 v369 = r26_ptr[0];
      float4 v370 = r30_ptr[0];
      float4 v371 = make_float4((v369).y, (v369).w, (v370).y, (v370).w);
      float v372 = (v368).x;
      float v373 = __expf(min((v372 * -0x1p+0f/*-1.000000e+00*/), 0x1.4p+6f/*8.000000e+01*/));
      float v374 = __fdividef(v372, (v373 + 0x1p+0f/*1.000000e+00*/));
      float v375 = (v368).y;
      float v376 = __expf(min((v375 * -0x1p+0f/*-1.000000e+00*/), 0x1.4p+6f/*8.000000e+01*/));
      float v377 = __fdividef(v375, (v376 + 0x1p+0f/*1.000000e+00*/));
      float v378 = (v368).z;
      float v379 = __expf(min((v378 * -0x1p+0f/*-1.000000e+00*/), 0x1.4p+6f/*8.000000e+01*/));
      float v380 = __fdividef(v378, (v379 + 0x1p+0f/*1.000000e+00*/));
      float v381 = (v368).w;
      float v382 = __expf(min((v381 * -0x1p+0f/*-1.000000e+00*/), 0x1.4p+6f/*8.000000e+01*/));
      float v383 = __fdividef(v381, (v382 + 0x1p+0f/*1.000000e+00*/));
      float v384 = (v374 * (v371).x);
      float v385 = (v377 * (v371).y);
      float v386 = (v380 * (v371).z);
      float v387 = (v383 * (v371).w);
      uint v388 = pack_half2(min(max(v384, -0x1.ffcp+15f/*-6.550400e+04*/), 0x1.ffcp+15f/*6.550400e+04*/), min(max(v386, -0x1.ffcp+15f/*-6.550400e+04*/), 0x1.ffcp+15f/*6.550400e+04*/));
      uint v389 = pack_half2(min(max(v385, -0x1.ffcp+15f/*-6.550400e+04*/), 0x1.ffcp+15f/*6.550400e+04*/), min(max(v387, -0x1.ffcp+15f/*-6.550400e+04*/), 0x1.ffcp+15f/*6.550400e+04*/));
      *(uint2*)(out + (((((v365 / (int64_t)8) * (int64_t)2) + (((v13 * (int64_t)32) + ((int64_t)4 * v9)) / (int64_t)32)) * (int64_t)128) + ((((v365 % (int64_t)8) * (int64_t)32) + (((v13 * (int64_t)32) + ((int64_t)4 * v9)) % (int64_t)32)) >> (int64_t)1))) = make_uint2(v388, v389);
    }
  }
}

extern "C" __global__ void __launch_bounds__(128) expand_18(int* __restrict__ rows, uchar* __restrict__ matrix, uint* __restrict__ x, uint* __restrict__ out) {
  alignas(64) float4 r15_ptr[1];
  alignas(64) float4 r16_ptr[1];
  alignas(64) float4 r17_ptr[1];
  alignas(64) float4 r18_ptr[1];
  alignas(64) float4 r19_ptr[1];
  alignas(64) float4 r20_ptr[1];
  alignas(64) float4 r21_ptr[1];
  alignas(64) float4 r22_ptr[1];
  alignas(64) float4 r23_ptr[1];
  alignas(64) float4 r24_ptr[1];
  alignas(64) float4 r25_ptr[1];
  alignas(64) float4 r26_ptr[1];
  alignas(64) float4 r27_ptr[1];
  alignas(64) float4 r28_ptr[1];
  alignas(64) float4 r29_ptr[1];
  alignas(64) float4 r30_ptr[1];
  int v2 = rows[(int64_t)0];
  int64_t v3 = ((int64_t)v2);
  int64_t v4 = ((int64_t)((int)blockIdx.x));
  int64_t v5 = ((int64_t)((int)blockIdx.y));
  int64_t v6 = ((int64_t)((int)threadIdx.x));
  int64_t v7 = (v6 / (int64_t)32);
  int64_t v8 = (v6 % (int64_t)32);
  int64_t v9 = (v8 / (int64_t)4);
  int64_t v10 = (v8 % (int64_t)4);
  int64_t v11 = v7;
  int64_t v12 = (int64_t)0;
  int64_t v13 = ((v4 * (int64_t)4) + v11);
  int64_t v14 = (v5 * (int64_t)32);
  if ((v14 < v3) && (v13 < (int64_t)2)) {
    r15_ptr[0] = make_float4(0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/);
    r16_ptr[0] = make_float4(0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/);
    r17_ptr[0] = make_float4(0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/);
    r18_ptr[0] = make_float4(0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/);
    r19_ptr[0] = make_float4(0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/);
    r20_ptr[0] = make_float4(0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/);
    r21_ptr[0] = make_float4(0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/);
    r22_ptr[0] = make_float4(0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/);
    r23_ptr[0] = make_float4(0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/);
    r24_ptr[0] = make_float4(0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/);
    r25_ptr[0] = make_float4(0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/);
    r26_ptr[0] = make_float4(0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/);
    r27_ptr[0] = make_float4(0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/);
    r28_ptr[0] = make_float4(0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/);
    r29_ptr[0] = make_float4(0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/);
    r30_ptr[0] = make_float4(0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/);
    int64_t v31 = ((v3 - (int64_t)1) / (int64_t)8);
    int64_t v32 = min((v5 * (int64_t)4), v31);
    int64_t v33 = min(((v5 * (int64_t)4) + (int64_t)1), v31);
    int64_t v34 = min(((v5 * (int64_t)4) + (int64_t)2), v31);
    int64_t v35 = min(((v5 * (int64_t)4) + (int64_t)3), v31);
    for (int64_t i36 = (int64_t)0; i36 < (int64_t)2; ++i36) {
      int64_t v37 = (i36 + v12);
      int64_t v38 = min(v37, (int64_t)1);
      uint2 v40 = *(uint2*)(((uint*)matrix) + (((((v13 * (int64_t)2) * (int64_t)2176) + (v38 * (int64_t)1088)) >> (int64_t)2) + ((int64_t)2 * v9)));
      uint4 v41 = *(uint4*)(((uint*)matrix) + (((((v13 * (int64_t)2) * (int64_t)2176) + (v38 * (int64_t)1088)) >> (int64_t)2) + (((int64_t)16 + ((v10 * (int64_t)2) * (int64_t)32)) + ((int64_t)4 * v9))));
      uint4 v42 = *(uint4*)(((uint*)matrix) + ((((((v13 * (int64_t)2) * (int64_t)2176) + (v38 * (int64_t)1088)) >> (int64_t)2) + (((int64_t)16 + ((v10 * (int64_t)2) * (int64_t)32)) + ((int64_t)4 * v9))) + (int64_t)32));
      uint2 v43 = *(uint2*)(((uint*)matrix) + ((((((v13 * (int64_t)2) * (int64_t)2176) + (int64_t)2176) + (v38 * (int64_t)1088)) >> (int64_t)2) + ((int64_t)2 * v9)));
      uint4 v44 = *(uint4*)(((uint*)matrix) + ((((((v13 * (int64_t)2) * (int64_t)2176) + (int64_t)2176) + (v38 * (int64_t)1088)) >> (int64_t)2) + (((int64_t)16 + ((v10 * (int64_t)2) * (int64_t)32)) + ((int64_t)4 * v9))));
      uint4 v45 = *(uint4*)(((uint*)matrix) + (((((((v13 * (int64_t)2) * (int64_t)2176) + (int64_t)2176) + (v38 * (int64_t)1088)) >> (int64_t)2) + (((int64_t)16 + ((v10 * (int64_t)2) * (int64_t)32)) + ((int64_t)4 * v9))) + (int64_t)32));
      uint v46 = ((((v40).x >> (uint)0) & (uint)65535) * (uint)65537);
      uint v47 = subtract_half2(((((v41).x >> (uint)0) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v48 = multiply_half2(v47, v46);
      uint v49 = subtract_half2(((((v41).x >> (uint)8) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v50 = multiply_half2(v49, v46);
      uint v51 = subtract_half2(((((v42).x >> (uint)0) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v52 = multiply_half2(v51, v46);
      uint v53 = subtract_half2(((((v42).x >> (uint)8) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v54 = multiply_half2(v53, v46);
      uint v55 = ((((v40).x >> (uint)16) & (uint)65535) * (uint)65537);
      uint v56 = subtract_half2(((((v41).y >> (uint)0) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v57 = multiply_half2(v56, v55);
      uint v58 = subtract_half2(((((v41).y >> (uint)8) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v59 = multiply_half2(v58, v55);
      uint v60 = subtract_half2(((((v42).y >> (uint)0) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v61 = multiply_half2(v60, v55);
      uint v62 = subtract_half2(((((v42).y >> (uint)8) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v63 = multiply_half2(v62, v55);
      uint v64 = ((((v40).y >> (uint)0) & (uint)65535) * (uint)65537);
      uint v65 = subtract_half2(((((v41).z >> (uint)0) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v66 = multiply_half2(v65, v64);
      uint v67 = subtract_half2(((((v41).z >> (uint)8) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v68 = multiply_half2(v67, v64);
      uint v69 = subtract_half2(((((v42).z >> (uint)0) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v70 = multiply_half2(v69, v64);
      uint v71 = subtract_half2(((((v42).z >> (uint)8) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v72 = multiply_half2(v71, v64);
      uint v73 = ((((v40).y >> (uint)16) & (uint)65535) * (uint)65537);
      uint v74 = subtract_half2(((((v41).w >> (uint)0) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v75 = multiply_half2(v74, v73);
      uint v76 = subtract_half2(((((v41).w >> (uint)8) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v77 = multiply_half2(v76, v73);
      uint v78 = subtract_half2(((((v42).w >> (uint)0) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v79 = multiply_half2(v78, v73);
      uint v80 = subtract_half2(((((v42).w >> (uint)8) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v81 = multiply_half2(v80, v73);
      uint v82 = ((((v43).x >> (uint)0) & (uint)65535) * (uint)65537);
      uint v83 = subtract_half2(((((v44).x >> (uint)0) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v84 = multiply_half2(v83, v82);
      uint v85 = subtract_half2(((((v44).x >> (uint)8) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v86 = multiply_half2(v85, v82);
      uint v87 = subtract_half2(((((v45).x >> (uint)0) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v88 = multiply_half2(v87, v82);
      uint v89 = subtract_half2(((((v45).x >> (uint)8) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v90 = multiply_half2(v89, v82);
      uint v91 = ((((v43).x >> (uint)16) & (uint)65535) * (uint)65537);
      uint v92 = subtract_half2(((((v44).y >> (uint)0) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v93 = multiply_half2(v92, v91);
      uint v94 = subtract_half2(((((v44).y >> (uint)8) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v95 = multiply_half2(v94, v91);
      uint v96 = subtract_half2(((((v45).y >> (uint)0) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v97 = multiply_half2(v96, v91);
      uint v98 = subtract_half2(((((v45).y >> (uint)8) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v99 = multiply_half2(v98, v91);
      uint v100 = ((((v43).y >> (uint)0) & (uint)65535) * (uint)65537);
      uint v101 = subtract_half2(((((v44).z >> (uint)0) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v102 = multiply_half2(v101, v100);
      uint v103 = subtract_half2(((((v44).z >> (uint)8) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v104 = multiply_half2(v103, v100);
      uint v105 = subtract_half2(((((v45).z >> (uint)0) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v106 = multiply_half2(v105, v100);
      uint v107 = subtract_half2(((((v45).z >> (uint)8) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v108 = multiply_half2(v107, v100);
      uint v109 = ((((v43).y >> (uint)16) & (uint)65535) * (uint)65537);
      uint v110 = subtract_half2(((((v44).w >> (uint)0) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v111 = multiply_half2(v110, v109);
      uint v112 = subtract_half2(((((v44).w >> (uint)8) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v113 = multiply_half2(v112, v109);
      uint v114 = subtract_half2(((((v45).w >> (uint)0) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v115 = multiply_half2(v114, v109);
      uint v116 = subtract_half2(((((v45).w >> (uint)8) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v117 = multiply_half2(v116, v109);
      uint4 v119 = *(uint4*)(x + ((((v32 * (int64_t)2) + v38) * (int64_t)128) + ((int64_t)4 * v8)));
      mma_16x8x16((&(r15_ptr[0])), v48, v57, v50, v59, (v119).x, (v119).y);
      mma_16x8x16((&(r15_ptr[0])), v52, v61, v54, v63, (v119).z, (v119).w);
      mma_16x8x16((&(r19_ptr[0])), v66, v75, v68, v77, (v119).x, (v119).y);
      mma_16x8x16((&(r19_ptr[0])), v70, v79, v72, v81, (v119).z, (v119).w);
      mma_16x8x16((&(r23_ptr[0])), v84, v93, v86, v95, (v119).x, (v119).y);
      mma_16x8x16((&(r23_ptr[0])), v88, v97, v90, v99, (v119).z, (v119).w);
      mma_16x8x16((&(r27_ptr[0])), v102, v111, v104, v113, (v119).x, (v119).y);
      mma_16x8x16((&(r27_ptr[0])), v106, v115, v108, v117, (v119).z, (v119).w);
      uint4 v120 = *(uint4*)(x + ((((v33 * (int64_t)2) + v38) * (int64_t)128) + ((int64_t)4 * v8)));
      mma_16x8x16((&(r16_ptr[0])), v48, v57, v50, v59, (v120).x, (v120).y);
      mma_16x8x16((&(r16_ptr[0])), v52, v61, v54, v63, (v120).z, (v120).w);
      mma_16x8x16((&(r20_ptr[0])), v66, v75, v68, v77, (v120).x, (v120).y);
      mma_16x8x16((&(r20_ptr[0])), v70, v79, v72, v81, (v120).z, (v120).w);
      mma_16x8x16((&(r24_ptr[0])), v84, v93, v86, v95, (v120).x, (v120).y);
      mma_16x8x16((&(r24_ptr[0])), v88, v97, v90, v99, (v120).z, (v120).w);
      mma_16x8x16((&(r28_ptr[0])), v102, v111, v104, v113, (v120).x, (v120).y);
      mma_16x8x16((&(r28_ptr[0])), v106, v115, v108, v117, (v120).z, (v120).w);
      uint4 v121 = *(uint4*)(x + ((((v34 * (int64_t)2) + v38) * (int64_t)128) + ((int64_t)4 * v8)));
      mma_16x8x16((&(r17_ptr[0])), v48, v57, v50, v59, (v121).x, (v121).y);
      mma_16x8x16((&(r17_ptr[0])), v52, v61, v54, v63, (v121).z, (v121).w);
      mma_16x8x16((&(r21_ptr[0])), v66, v75, v68, v77, (v121).x, (v121).y);
      mma_16x8x16((&(r21_ptr[0])), v70, v79, v72, v81, (v121).z, (v121).w);
      mma_16x8x16((&(r25_ptr[0])), v84, v93, v86, v95, (v121).x, (v121).y);
      mma_16x8x16((&(r25_ptr[0])), v88, v97, v90, v99, (v121).z, (v121).w);
      mma_16x8x16((&(r29_ptr[0])), v102, v111, v104, v113, (v121).x, (v121).y);
      mma_16x8x16((&(r29_ptr[0])), v106, v115, v108, v117, (v121).z, (v121).w);
      uint4 v122 = *(uint4*)(x + ((((v35 * (int64_t)2) + v38) * (int64_t)128) + ((int64_t)4 * v8)));
      mma_16x8x16((&(r18_ptr[0])), v48, v57, v50, v59, (v122).x, (v122).y);
      mma_16x8x16((&(r18_ptr[0])), v52, v61, v54, v63, (v122).z, (v122).w);
      mma_16x8x16((&(r22_ptr[0])), v66, v75, v68, v77, (v122).x, (v122).y);
      mma_16x8x16((&(r22_ptr[0])), v70, v79, v72, v81, (v122).z, (v122).w);
      mma_16x8x16((&(r26_ptr[0])), v84, v93, v86, v95, (v122).x, (v122).y);
      mma_16x8x16((&(r26_ptr[0])), v88, v97, v90, v99, (v122).z, (v122).w);
      mma_16x8x16((&(r30_ptr[0])), v102, v111, v104, v113, (v122).x, (v122).y);
      mma_16x8x16((&(r30_ptr[0])), v106, v115, v108, v117, (v122).z, (v122).w);
    }
    int64_t v123 = (v14 + ((int64_t)2 * v10));
    if ((v123 < v3) && (v12 == (int64_t)0)) {
      float4 v124 = r15_ptr[0];
      float4 v125 = r19_ptr[0];
      float4 v126 = make_float4((v124).x, (v124).z, (v125).x, (v125).z);
      float4 v127 = r23_ptr[0];
      float4 v128 = r27_ptr[0];
      float4 v129 = make_float4((v127).x, (v127).z, (v128).x, (v128).z);
      float v130 = (v126).x;
      float v131 = __expf(min((v130 * -0x1p+0f/*-1.000000e+00*/), 0x1.4p+6f/*8.000000e+01*/));
      float v132 = __fdividef(v130, (v131 + 0x1p+0f/*1.000000e+00*/));
      float v133 = (v126).y;
      float v134 = __expf(min((v133 * -0x1p+0f/*-1.000000e+00*/), 0x1.4p+6f/*8.000000e+01*/));
      float v135 = __fdividef(v133, (v134 + 0x1p+0f/*1.000000e+00*/));
      float v136 = (v126).z;
      float v137 = __expf(min((v136 * -0x1p+0f/*-1.000000e+00*/), 0x1.4p+6f/*8.000000e+01*/));
      float v138 = __fdividef(v136, (v137 + 0x1p+0f/*1.000000e+00*/));
      float v139 = (v126).w;
      float v140 = __expf(min((v139 * -0x1p+0f/*-1.000000e+00*/), 0x1.4p+6f/*8.000000e+01*/));
      float v141 = __fdividef(v139, (v140 + 0x1p+0f/*1.000000e+00*/));
      float v142 = (v132 * (v129).x);
      float v143 = (v135 * (v129).y);
      float v144 = (v138 * (v129).z);
      float v145 = (v141 * (v129).w);
      uint v146 = pack_half2(min(max(v142, -0x1.ffcp+15f/*-6.550400e+04*/), 0x1.ffcp+15f/*6.550400e+04*/), min(max(v144, -0x1.ffcp+15f/*-6.550400e+04*/), 0x1.ffcp+15f/*6.550400e+04*/));
      uint v147 = pack_half2(min(max(v143, -0x1.ffcp+15f/*-6.550400e+04*/), 0x1.ffcp+15f/*6.550400e+04*/), min(max(v145, -0x1.ffcp+15f/*-6.550400e+04*/), 0x1.ffcp+15f/*6.550400e+04*/));
      *(uint2*)(out + (((((v123 / (int64_t)8) * (int64_t)2) + (((v13 * (int64_t)32) + ((int64_t)4 * v9)) / (int64_t)32)) * (int64_t)128) + ((((v123 % (int64_t)8) * (int64_t)32) + (((v13 * (int64_t)32) + ((int64_t)4 * v9)) % (int64_t)32)) >> (int64_t)1))) = make_uint2(v146, v147);
    }
    int64_t v149 = ((v14 + ((int64_t)2 * v10)) + (int64_t)1);
    if ((v149 < v3) && (v12 == (int64_t)0)) {
      float4 v150 = r15_ptr[0];
      float4 v151 = r19_ptr[0];
      float4 v152 = make_float4((v150).y, (v150).w, (v151).y, (v151).w);
      float4 v153 = r23_ptr[0];
      float4 v154 = r27_ptr[0];
      float4 v155 = make_float4((v153).y, (v153).w, (v154).y, (v154).w);
      float v156 = (v152).x;
      float v157 = __expf(min((v156 * -0x1p+0f/*-1.000000e+00*/), 0x1.4p+6f/*8.000000e+01*/));
      float v158 = __fdividef(v156, (v157 + 0x1p+0f/*1.000000e+00*/));
      float v159 = (v152).y;
      float v160 = __expf(min((v159 * -0x1p+0f/*-1.000000e+00*/), 0x1.4p+6f/*8.000000e+01*/));
      float v161 = __fdividef(v159, (v160 + 0x1p+0f/*1.000000e+00*/));
      float v162 = (v152).z;
      float v163 = __expf(min((v162 * -0x1p+0f/*-1.000000e+00*/), 0x1.4p+6f/*8.000000e+01*/));
      float v164 = __fdividef(v162, (v163 + 0x1p+0f/*1.000000e+00*/));
      float v165 = (v152).w;
      float v166 = __expf(min((v165 * -0x1p+0f/*-1.000000e+00*/), 0x1.4p+6f/*8.000000e+01*/));
      float v167 = __fdividef(v165, (v166 + 0x1p+0f/*1.000000e+00*/));
      float v168 = (v158 * (v155).x);
      float v169 = (v161 * (v155).y);
      float v170 = (v164 * (v155).z);
      float v171 = (v167 * (v155).w);
      uint v172 = pack_half2(min(max(v168, -0x1.ffcp+15f/*-6.550400e+04*/), 0x1.ffcp+15f/*6.550400e+04*/), min(max(v170, -0x1.ffcp+15f/*-6.550400e+04*/), 0x1.ffcp+15f/*6.550400e+04*/));
      uint v173 = pack_half2(min(max(v169, -0x1.ffcp+15f/*-6.550400e+04*/), 0x1.ffcp+15f/*6.550400e+04*/), min(max(v171, -0x1.ffcp+15f/*-6.550400e+04*/), 0x1.ffcp+15f/*6.550400e+04*/));
      *(uint2*)(out + (((((v149 / (int64_t)8) * (int64_t)2) + (((v13 * (int64_t)32) + ((int64_t)4 * v9)) / (int64_t)32)) * (int64_t)128) + ((((v149 % (int64_t)8) * (int64_t)32) + (((v13 * (int64_t)32) + ((int64_t)4 * v9)) % (int64_t)32)) >> (int64_t)1))) = make_uint2(v172, v173);
    }
    int64_t v174 = ((v14 + (int64_t)8) + ((int64_t)2 * v10));
    if ((v174 < v3) && (v12 == (int64_t)0)) {
      float4 v175 = r16_ptr[0];
      float4 v176 = r20_ptr[0];
      float4 v177 = make_float4((v175).x, (v175).z, (v176).x, (v176).z);
      float4 v178 = r24_ptr[0];
      float4 v179 = r28_ptr[0];
      float4 v180 = make_float4((v178).x, (v178).z, (v179).x, (v179).z);
      float v181 = (v177).x;
      float v182 = __expf(min((v181 * -0x1p+0f/*-1.000000e+00*/), 0x1.4p+6f/*8.000000e+01*/));
      float v183 = __fdividef(v181, (v182 + 0x1p+0f/*1.000000e+00*/));
      float v184 = (v177).y;
      float v185 = __expf(min((v184 * -0x1p+0f/*-1.000000e+00*/), 0x1.4p+6f/*8.000000e+01*/));
      float v186 = __fdividef(v184, (v185 + 0x1p+0f/*1.000000e+00*/));
      float v187 = (v177).z;
      float v188 = __expf(min((v187 * -0x1p+0f/*-1.000000e+00*/), 0x1.4p+6f/*8.000000e+01*/));
      float v189 = __fdividef(v187, (v188 + 0x1p+0f/*1.000000e+00*/));
      float v190 = (v177).w;
      float v191 = __expf(min((v190 * -0x1p+0f/*-1.000000e+00*/), 0x1.4p+6f/*8.000000e+01*/));
      float v192 = __fdividef(v190, (v191 + 0x1p+0f/*1.000000e+00*/));
      float v193 = (v183 * (v180).x);
      float v194 = (v186 * (v180).y);
      float v195 = (v189 * (v180).z);
      float v196 = (v192 * (v180).w);
      uint v197 = pack_half2(min(max(v193, -0x1.ffcp+15f/*-6.550400e+04*/), 0x1.ffcp+15f/*6.550400e+04*/), min(max(v195, -0x1.ffcp+15f/*-6.550400e+04*/), 0x1.ffcp+15f/*6.550400e+04*/));
      uint v198 = pack_half2(min(max(v194, -0x1.ffcp+15f/*-6.550400e+04*/), 0x1.ffcp+15f/*6.550400e+04*/), min(max(v196, -0x1.ffcp+15f/*-6.550400e+04*/), 0x1.ffcp+15f/*6.550400e+04*/));
      *(uint2*)(out + (((((v174 / (int64_t)8) * (int64_t)2) + (((v13 * (int64_t)32) + ((int64_t)4 * v9)) / (int64_t)32)) * (int64_t)128) + ((((v174 % (int64_t)8) * (int64_t)32) + (((v13 * (int64_t)32) + ((int64_t)4 * v9)) % (int64_t)32)) >> (int64_t)1))) = make_uint2(v197, v198);
    }
    int64_t v199 = (((v14 + (int64_t)8) + ((int64_t)2 * v10)) + (int64_t)1);
    if ((v199 < v3) && (v12 == (int64_t)0)) {
      float4 v200 = r16_ptr[0];
      float4 v201 = r20_ptr[0];
      float4 v202 = make_float4((v200).y, (v200).w, (v201).y, (v201).w);
      float4 v203 = r24_ptr[0];
      float4 v204 = r28_ptr[0];
      float4 v205 = make_float4((v203).y, (v203).w, (v204).y, (v204).w);
      float v206 = (v202).x;
      float v207 = __expf(min((v206 * -0x1p+0f/*-1.000000e+00*/), 0x1.4p+6f/*8.000000e+01*/));
      float v208 = __fdividef(v206, (v207 + 0x1p+0f/*1.000000e+00*/));
      float v209 = (v202).y;
      float v210 = __expf(min((v209 * -0x1p+0f/*-1.000000e+00*/), 0x1.4p+6f/*8.000000e+01*/));
      float v211 = __fdividef(v209, (v210 + 0x1p+0f/*1.000000e+00*/));
      float v212 = (v202).z;
      float v213 = __expf(min((v212 * -0x1p+0f/*-1.000000e+00*/), 0x1.4p+6f/*8.000000e+01*/));
      float v214 = __fdividef(v212, (v213 + 0x1p+0f/*1.000000e+00*/));
      float v215 = (v202).w;
      float v216 = __expf(min((v215 * -0x1p+0f/*-1.000000e+00*/), 0x1.4p+6f/*8.000000e+01*/));
      float v217 = __fdividef(v215, (v216 + 0x1p+0f/*1.000000e+00*/));
      float v218 = (v208 * (v205).x);
      float v219 = (v211 * (v205).y);
      float v220 = (v214 * (v205).z);
      float v221 = (v217 * (v205).w);
      uint v222 = pack_half2(min(max(v218, -0x1.ffcp+15f/*-6.550400e+04*/), 0x1.ffcp+15f/*6.550400e+04*/), min(max(v220, -0x1.ffcp+15f/*-6.550400e+04*/), 0x1.ffcp+15f/*6.550400e+04*/));
      uint v223 = pack_half2(min(max(v219, -0x1.ffcp+15f/*-6.550400e+04*/), 0x1.ffcp+15f/*6.550400e+04*/), min(max(v221, -0x1.ffcp+15f/*-6.550400e+04*/), 0x1.ffcp+15f/*6.550400e+04*/));
      *(uint2*)(out + (((((v199 / (int64_t)8) * (int64_t)2) + (((v13 * (int64_t)32) + ((int64_t)4 * v9)) / (int64_t)32)) * (int64_t)128) + ((((v199 % (int64_t)8) * (int64_t)32) + (((v13 * (int64_t)32) + ((int64_t)4 * v9)) % (int64_t)32)) >> (int64_t)1))) = make_uint2(v222, v223);
    }
    int64_t v224 = ((v14 + (int64_t)16) + ((int64_t)2 * v10));
    if ((v224 < v3) && (v12 == (int64_t)0)) {
      float4 v225 = r17_ptr[0];
      float4 v226 = r21_ptr[0];
      float4 v227 = make_float4((v225).x, (v225).z, (v226).x, (v226).z);
      float4 v228 = r25_ptr[0];
      float4 v229 = r29_ptr[0];
      float4 v230 = make_float4((v228).x, (v228).z, (v229).x, (v229).z);
      float v231 = (v227).x;
      float v232 = __expf(min((v231 * -0x1p+0f/*-1.000000e+00*/), 0x1.4p+6f/*8.000000e+01*/));
      float v233 = __fdividef(v231, (v232 + 0x1p+0f/*1.000000e+00*/));
      float v234 = (v227).y;
      float v235 = __expf(min((v234 * -0x1p+0f/*-1.000000e+00*/), 0x1.4p+6f/*8.000000e+01*/));
      float v236 = __fdividef(v234, (v235 + 0x1p+0f/*1.000000e+00*/));
      float v237 = (v227).z;
      float v238 = __expf(min((v237 * -0x1p+0f/*-1.000000e+00*/), 0x1.4p+6f/*8.000000e+01*/));
      float v239 = __fdividef(v237, (v238 + 0x1p+0f/*1.000000e+00*/));
      float v240 = (v227).w;
      float v241 = __expf(min((v240 * -0x1p+0f/*-1.000000e+00*/), 0x1.4p+6f/*8.000000e+01*/));
      float v242 = __fdividef(v240, (v241 + 0x1p+0f/*1.000000e+00*/));
      float v243 = (v233 * (v230).x);
      float v244 = (v236 * (v230).y);
      float v245 = (v239 * (v230).z);
      float v246 = (v242 * (v230).w);
      uint v247 = pack_half2(min(max(v243, -0x1.ffcp+15f/*-6.550400e+04*/), 0x1.ffcp+15f/*6.550400e+04*/), min(max(v245, -0x1.ffcp+15f/*-6.550400e+04*/), 0x1.ffcp+15f/*6.550400e+04*/));
      uint v248 = pack_half2(min(max(v244, -0x1.ffcp+15f/*-6.550400e+04*/), 0x1.ffcp+15f/*6.550400e+04*/), min(max(v246, -0x1.ffcp+15f/*-6.550400e+04*/), 0x1.ffcp+15f/*6.550400e+04*/));
      *(uint2*)(out + (((((v224 / (int64_t)8) * (int64_t)2) + (((v13 * (int64_t)32) + ((int64_t)4 * v9)) / (int64_t)32)) * (int64_t)128) + ((((v224 % (int64_t)8) * (int64_t)32) + (((v13 * (int64_t)32) + ((int64_t)4 * v9)) % (int64_t)32)) >> (int64_t)1))) = make_uint2(v247, v248);
    }
    int64_t v249 = (((v14 + (int64_t)16) + ((int64_t)2 * v10)) + (int64_t)1);
    if ((v249 < v3) && (v12 == (int64_t)0)) {
      float4 v250 = r17_ptr[0];
      float4 v251 = r21_ptr[0];
      float4 v252 = make_float4((v250).y, (v250).w, (v251).y, (v251).w);
      float4 v253 = r25_ptr[0];
      float4 v254 = r29_ptr[0];
      float4 v255 = make_float4((v253).y, (v253).w, (v254).y, (v254).w);
      float v256 = (v252).x;
      float v257 = __expf(min((v256 * -0x1p+0f/*-1.000000e+00*/), 0x1.4p+6f/*8.000000e+01*/));
      float v258 = __fdividef(v256, (v257 + 0x1p+0f/*1.000000e+00*/));
      float v259 = (v252).y;
      float v260 = __expf(min((v259 * -0x1p+0f/*-1.000000e+00*/), 0x1.4p+6f/*8.000000e+01*/));
      float v261 = __fdividef(v259, (v260 + 0x1p+0f/*1.000000e+00*/));
      float v262 = (v252).z;
      float v263 = __expf(min((v262 * -0x1p+0f/*-1.000000e+00*/), 0x1.4p+6f/*8.000000e+01*/));
      float v264 = __fdividef(v262, (v263 + 0x1p+0f/*1.000000e+00*/));
      float v265 = (v252).w;
      float v266 = __expf(min((v265 * -0x1p+0f/*-1.000000e+00*/), 0x1.4p+6f/*8.000000e+01*/));
      float v267 = __fdividef(v265, (v266 + 0x1p+0f/*1.000000e+00*/));
      float v268 = (v258 * (v255).x);
      float v269 = (v261 * (v255).y);
      float v270 = (v264 * (v255).z);
      float v271 = (v267 * (v255).w);
      uint v272 = pack_half2(min(max(v268, -0x1.ffcp+15f/*-6.550400e+04*/), 0x1.ffcp+15f/*6.550400e+04*/), min(max(v270, -0x1.ffcp+15f/*-6.550400e+04*/), 0x1.ffcp+15f/*6.550400e+04*/));
      uint v273 = pack_half2(min(max(v269, -0x1.ffcp+15f/*-6.550400e+04*/), 0x1.ffcp+15f/*6.550400e+04*/), min(max(v271, -0x1.ffcp+15f/*-6.550400e+04*/), 0x1.ffcp+15f/*6.550400e+04*/));
      *(uint2*)(out + (((((v249 / (int64_t)8) * (int64_t)2) + (((v13 * (int64_t)32) + ((int64_t)4 * v9)) / (int64_t)32)) * (int64_t)128) + ((((v249 % (int64_t)8) * (int64_t)32) + (((v13 * (int64_t)32) + ((int64_t)4 * v9)) % (int64_t)32)) >> (int64_t)1))) = make_uint2(v272, v273);
    }
    int64_t v274 = ((v14 + (int64_t)24) + ((int64_t)2 * v10));
    if ((v274 < v3) && (v12 == (int64_t)0)) {
      float4 v275 = r18_ptr[0];
      float4 v276 = r22_ptr[0];
      float4 v277 = make_float4((v275).x, (v275).z, (v276).x, (v276).z);
      float4 v278 = r26_ptr[0];
      float4 v279 = r30_ptr[0];
      float4 v280 = make_float4((v278).x, (v278).z, (v279).x, (v279).z);
      float v281 = (v277).x;
      float v282 = __expf(min((v281 * -0x1p+0f/*-1.000000e+00*/), 0x1.4p+6f/*8.000000e+01*/));
      float v283 = __fdividef(v281, (v282 + 0x1p+0f/*1.000000e+00*/));
      float v284 = (v277).y;
      float v285 = __expf(min((v284 * -0x1p+0f/*-1.000000e+00*/), 0x1.4p+6f/*8.000000e+01*/));
      float v286 = __fdividef(v284, (v285 + 0x1p+0f/*1.000000e+00*/));
      float v287 = (v277).z;
      float v288 = __expf(min((v287 * -0x1p+0f/*-1.000000e+00*/), 0x1.4p+6f/*8.000000e+01*/));
      float v289 = __fdividef(v287, (v288 + 0x1p+0f/*1.000000e+00*/));
      float v290 = (v277).w;
      float v291 = __expf(min((v290 * -0x1p+0f/*-1.000000e+00*/), 0x1.4p+6f/*8.000000e+01*/));
      float v292 = __fdividef(v290, (v291 + 0x1p+0f/*1.000000e+00*/));
      float v293 = (v283 * (v280).x);
      float v294 = (v286 * (v280).y);
      float v295 = (v289 * (v280).z);
      float v296 = (v292 * (v280).w);
      uint v297 = pack_half2(min(max(v293, -0x1.ffcp+15f/*-6.550400e+04*/), 0x1.ffcp+15f/*6.550400e+04*/), min(max(v295, -0x1.ffcp+15f/*-6.550400e+04*/), 0x1.ffcp+15f/*6.550400e+04*/));
      uint v298 = pack_half2(min(max(v294, -0x1.ffcp+15f/*-6.550400e+04*/), 0x1.ffcp+15f/*6.550400e+04*/), min(max(v296, -0x1.ffcp+15f/*-6.550400e+04*/), 0x1.ffcp+15f/*6.550400e+04*/));
      *(uint2*)(out + (((((v274 / (int64_t)8) * (int64_t)2) + (((v13 * (int64_t)32) + ((int64_t)4 * v9)) / (int64_t)32)) * (int64_t)128) + ((((v274 % (int64_t)8) * (int64_t)32) + (((v13 * (int64_t)32) + ((int64_t)4 * v9)) % (int64_t)32)) >> (int64_t)1))) = make_uint2(v297, v298);
    }
    int64_t v299 = (((v14 + (int64_t)24) + ((int64_t)2 * v10)) + (int64_t)1);
    if ((v299 < v3) && (v12 == (int64_t)0)) {
      float4 v300 = r18_ptr[0];
      float4 v301 = r22_ptr[0];
      float4 v302 = make_float4((v300).y, (v300).w, (v301).y, (v301).w);
      float4 v303 = r26_ptr[0];
      float4 v304 = r30_ptr[0];
      float4 v305 = make_float4((v303).y, (v303).w, (v304).y, (v304).w);
      float v306 = (v302).x;
      float v307 = __expf(min((v306 * -0x1p+0f/*-1.000000e+00*/), 0x1.4p+6f/*8.000000e+01*/));
      float v308 = __fdividef(v306, (v307 + 0x1p+0f/*1.000000e+00*/));
      float v309 = (v302).y;
      float v310 = __expf(min((v309 * -0x1p+0f/*-1.000000e+00*/), 0x1.4p+6f/*8.000000e+01*/));
      float v311 = __fdividef(v309, (v310 + 0x1p+0f/*1.000000e+00*/));
      float v312 = (v302).z;
      float v313 = __expf(min((v312 * -0x1p+0f/*-1.000000e+00*/), 0x1.4p+6f/*8.000000e+01*/));
      float v314 = __fdividef(v312, (v313 + 0x1p+0f/*1.000000e+00*/));
      float v315 = (v302).w;
      float v316 = __expf(min((v315 * -0x1p+0f/*-1.000000e+00*/), 0x1.4p+6f/*8.000000e+01*/));
      float v317 = __fdividef(v315, (v316 + 0x1p+0f/*1.000000e+00*/));
      float v318 = (v308 * (v305).x);
      float v319 = (v311 * (v305).y);
      float v320 = (v314 * (v305).z);
      float v321 = (v317 * (v305).w);
      uint v322 = pack_half2(min(max(v318, -0x1.ffcp+15f/*-6.550400e+04*/), 0x1.ffcp+15f/*6.550400e+04*/), min(max(v320, -0x1.ffcp+15f/*-6.550400e+04*/), 0x1.ffcp+15f/*6.550400e+04*/));
      uint v323 = pack_half2(min(max(v319, -0x1.ffcp+15f/*-6.550400e+04*/), 0x1.ffcp+15f/*6.550400e+04*/), min(max(v321, -0x1.ffcp+15f/*-6.550400e+04*/), 0x1.ffcp+15f/*6.550400e+04*/));
      *(uint2*)(out + (((((v299 / (int64_t)8) * (int64_t)2) + (((v13 * (int64_t)32) + ((int64_t)4 * v9)) / (int64_t)32)) * (int64_t)128) + ((((v299 % (int64_t)8) * (int64_t)32) + (((v13 * (int64_t)32) + ((int64_t)4 * v9)) % (int64_t)32)) >> (int64_t)1))) = make_uint2(v322, v323);
    }
  }
}

extern "C" __global__ void __launch_bounds__(256) normalize_19(int* __restrict__ rows, int* __restrict__ selected, float* __restrict__ x, float* __restrict__ weight, uint* __restrict__ out) {
  alignas(64) float r13_ptr[1];
  __shared__ alignas(64) float array24_ptr[8];
  int v2 = rows[(int64_t)0];
  int64_t v3 = ((int64_t)v2);
  int64_t v4 = ((int64_t)((int)blockIdx.x));
  int64_t v5 = ((int64_t)((int)blockIdx.y));
  int64_t v6 = ((int64_t)((int)threadIdx.x));
  int64_t v7 = (v6 / (int64_t)32);
  int64_t v8 = (v6 % (int64_t)32);
  int64_t v9 = (v8 / (int64_t)4);
  int64_t v10 = (v8 % (int64_t)4);
  if (v5 < v3) {
    int v12 = selected[v5];
    r13_ptr[0] = 0x0p+0f/*0.000000e+00*/;
    for (int64_t i14 = (int64_t)0; i14 < (int64_t)1; ++i14) {
      int64_t v15 = ((i14 * (int64_t)256) + v6);
      if (v15 < (int64_t)16) {
        float4 v17 = *(float4*)(x + ((((int64_t)v12) * (int64_t)64) + ((int64_t)4 * v15)));
        float v18 = (v17).x;
        float v19 = (v17).y;
        float v20 = (v17).z;
        float v21 = (v17).w;
        float v22 = r13_ptr[0];
        r13_ptr[0] = ((((v22 + (v18 * v18)) + (v19 * v19)) + (v20 * v20)) + (v21 * v21));
      }
    }
    float v23 = r13_ptr[0];
    float v25 = v23;
    float v26 = __shfl_xor_sync((uint)4294967295, v25, 16);
    float v27 = (v25 + v26);
    float v28 = __shfl_xor_sync((uint)4294967295, v27, 8);
    float v29 = (v27 + v28);
    float v30 = __shfl_xor_sync((uint)4294967295, v29, 4);
    float v31 = (v29 + v30);
    float v32 = __shfl_xor_sync((uint)4294967295, v31, 2);
    float v33 = (v31 + v32);
    float v34 = __shfl_xor_sync((uint)4294967295, v33, 1);
    float v35 = (v33 + v34);
    if (v8 == (int64_t)0) {
      array24_ptr[v7] = v35;
    }
    __syncthreads();
    float v36 = array24_ptr[(v8 % (int64_t)8)];
    float v37 = v36;
    float v38 = __shfl_xor_sync((uint)4294967295, v37, 4);
    float v39 = (v37 + v38);
    float v40 = __shfl_xor_sync((uint)4294967295, v39, 2);
    float v41 = (v39 + v40);
    float v42 = __shfl_xor_sync((uint)4294967295, v41, 1);
    float v43 = (v41 + v42);
    float v44 = rsqrtf(((v43 / 0x1p+6f/*6.400000e+01*/) + 0x1.0c6f7a0b5ed8dp-20f/*1.000000e-06*/));
    for (int64_t i45 = (int64_t)0; i45 < (int64_t)1; ++i45) {
      int64_t v46 = ((i45 * (int64_t)256) + v6);
      if (v46 < (int64_t)16) {
        float4 v48 = *(float4*)(weight + ((int64_t)4 * v46));
        float4 v49 = *(float4*)(x + ((((int64_t)v12) * (int64_t)64) + ((int64_t)4 * v46)));
        float v50 = (v49).x;
        float v51 = (v49).y;
        float v52 = (v49).z;
        float v53 = (v49).w;
        float v54 = ((v50 * v44) * (v48).x);
        float v55 = ((v51 * v44) * (v48).y);
        float v56 = ((v52 * v44) * (v48).z);
        float v57 = ((v53 * v44) * (v48).w);
        uint v58 = pack_half2(min(max(v54, -0x1.ffcp+15f/*-6.550400e+04*/), 0x1.ffcp+15f/*6.550400e+04*/), min(max(v56, -0x1.ffcp+15f/*-6.550400e+04*/), 0x1.ffcp+15f/*6.550400e+04*/));
        uint v59 = pack_half2(min(max(v55, -0x1.ffcp+15f/*-6.550400e+04*/), 0x1.ffcp+15f/*6.550400e+04*/), min(max(v57, -0x1.ffcp+15f/*-6.550400e+04*/), 0x1.ffcp+15f/*6.550400e+04*/));
        *(uint2*)(out + (((((v5 / (int64_t)8) * (int64_t)2) + (((int64_t)4 * v46) / (int64_t)32)) * (int64_t)128) + ((((v5 % (int64_t)8) * (int64_t)32) + (((int64_t)4 * v46) % (int64_t)32)) >> (int64_t)1))) = make_uint2(v58, v59);
      }
    }
  }
}

extern "C" __global__ void __launch_bounds__(256, 3) linear_20(int* __restrict__ rows, uchar* __restrict__ matrix, uint* __restrict__ x, float* __restrict__ out) {
  alignas(64) float4 r15_ptr[1];
  alignas(64) float4 r16_ptr[1];
  __shared__ alignas(64) float array114_ptr[1792];
  int v2 = rows[(int64_t)0];
  int64_t v3 = ((int64_t)v2);
  int64_t v4 = ((int64_t)((int)blockIdx.x));
  int64_t v5 = ((int64_t)((int)blockIdx.y));
  int64_t v6 = ((int64_t)((int)threadIdx.x));
  int64_t v7 = (v6 / (int64_t)32);
  int64_t v8 = (v6 % (int64_t)32);
  int64_t v9 = (v8 / (int64_t)4);
  int64_t v10 = (v8 % (int64_t)4);
  int64_t v11 = (v7 / (int64_t)8);
  int64_t v12 = (v7 % (int64_t)8);
  int64_t v13 = (v4 + v11);
  int64_t v14 = (v5 * (int64_t)8);
  if ((v14 < v3) && (v13 < (int64_t)10)) {
    r15_ptr[0] = make_float4(0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/);
    r16_ptr[0] = make_float4(0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/);
    int64_t v17 = ((v3 - (int64_t)1) / (int64_t)8);
    int64_t v18 = min(v5, v17);
    for (int64_t i19 = (int64_t)0; i19 < (int64_t)1; ++i19) {
      int64_t v20 = (((i19 * (int64_t)2) * (int64_t)8) + v12);
      int64_t v21 = ((((i19 * (int64_t)2) + (int64_t)1) * (int64_t)8) + v12);
      int64_t v22 = min(v20, (int64_t)1);
      int64_t v23 = min(v21, (int64_t)1);
      uint2 v25 = *(uint2*)(((uint*)matrix) + ((((v13 * (int64_t)2176) + (v22 * (int64_t)1088)) >> (int64_t)2) + ((int64_t)2 * v9)));
      uint4 v26 = *(uint4*)(((uint*)matrix) + ((((v13 * (int64_t)2176) + (v22 * (int64_t)1088)) >> (int64_t)2) + (((int64_t)16 + ((v10 * (int64_t)2) * (int64_t)32)) + ((int64_t)4 * v9))));
      uint4 v27 = *(uint4*)(((uint*)matrix) + (((((v13 * (int64_t)2176) + (v22 * (int64_t)1088)) >> (int64_t)2) + (((int64_t)16 + ((v10 * (int64_t)2) * (int64_t)32)) + ((int64_t)4 * v9))) + (int64_t)32));
      uint2 v28 = *(uint2*)(((uint*)matrix) + ((((v13 * (int64_t)2176) + (v23 * (int64_t)1088)) >> (int64_t)2) + ((int64_t)2 * v9)));
      uint4 v29 = *(uint4*)(((uint*)matrix) + ((((v13 * (int64_t)2176) + (v23 * (int64_t)1088)) >> (int64_t)2) + (((int64_t)16 + ((v10 * (int64_t)2) * (int64_t)32)) + ((int64_t)4 * v9))));
      uint4 v30 = *(uint4*)(((uint*)matrix) + (((((v13 * (int64_t)2176) + (v23 * (int64_t)1088)) >> (int64_t)2) + (((int64_t)16 + ((v10 * (int64_t)2) * (int64_t)32)) + ((int64_t)4 * v9))) + (int64_t)32));
      uint v31 = ((((v25).x >> (uint)0) & (uint)65535) * (uint)65537);
      uint v32 = subtract_half2(((((v26).x >> (uint)0) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v33 = multiply_half2(v32, v31);
      uint v34 = subtract_half2(((((v26).x >> (uint)8) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v35 = multiply_half2(v34, v31);
      uint v36 = subtract_half2(((((v27).x >> (uint)0) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v37 = multiply_half2(v36, v31);
      uint v38 = subtract_half2(((((v27).x >> (uint)8) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v39 = multiply_half2(v38, v31);
      uint v40 = ((((v25).x >> (uint)16) & (uint)65535) * (uint)65537);
      uint v41 = subtract_half2(((((v26).y >> (uint)0) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v42 = multiply_half2(v41, v40);
      uint v43 = subtract_half2(((((v26).y >> (uint)8) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v44 = multiply_half2(v43, v40);
      uint v45 = subtract_half2(((((v27).y >> (uint)0) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v46 = multiply_half2(v45, v40);
      uint v47 = subtract_half2(((((v27).y >> (uint)8) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v48 = multiply_half2(v47, v40);
      uint v49 = ((((v25).y >> (uint)0) & (uint)65535) * (uint)65537);
      uint v50 = subtract_half2(((((v26).z >> (uint)0) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v51 = multiply_half2(v50, v49);
      uint v52 = subtract_half2(((((v26).z >> (uint)8) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v53 = multiply_half2(v52, v49);
      uint v54 = subtract_half2(((((v27).z >> (uint)0) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v55 = multiply_half2(v54, v49);
      uint v56 = subtract_half2(((((v27).z >> (uint)8) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v57 = multiply_half2(v56, v49);
      uint v58 = ((((v25).y >> (uint)16) & (uint)65535) * (uint)65537);
      uint v59 = subtract_half2(((((v26).w >> (uint)0) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v60 = multiply_half2(v59, v58);
      uint v61 = subtract_half2(((((v26).w >> (uint)8) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v62 = multiply_half2(v61, v58);
      uint v63 = subtract_half2(((((v27).w >> (uint)0) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v64 = multiply_half2(v63, v58);
      uint v65 = subtract_half2(((((v27).w >> (uint)8) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v66 = multiply_half2(v65, v58);
      uint4 v68 = *(uint4*)(x + ((((v18 * (int64_t)2) + v22) * (int64_t)128) + ((int64_t)4 * v8)));
      uint v69 = ((v20 < (int64_t)2) ? (v68).x : (uint)0);
      uint v70 = ((v20 < (int64_t)2) ? (v68).y : (uint)0);
      uint v71 = ((v20 < (int64_t)2) ? (v68).z : (uint)0);
      uint v72 = ((v20 < (int64_t)2) ? (v68).w : (uint)0);
      mma_16x8x16((&(r15_ptr[0])), v33, v42, v35, v44, v69, v70);
      mma_16x8x16((&(r15_ptr[0])), v37, v46, v39, v48, v71, v72);
      mma_16x8x16((&(r16_ptr[0])), v51, v60, v53, v62, v69, v70);
      mma_16x8x16((&(r16_ptr[0])), v55, v64, v57, v66, v71, v72);
      uint v73 = ((((v28).x >> (uint)0) & (uint)65535) * (uint)65537);
      uint v74 = subtract_half2(((((v29).x >> (uint)0) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v75 = multiply_half2(v74, v73);
      uint v76 = subtract_half2(((((v29).x >> (uint)8) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v77 = multiply_half2(v76, v73);
      uint v78 = subtract_half2(((((v30).x >> (uint)0) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v79 = multiply_half2(v78, v73);
      uint v80 = subtract_half2(((((v30).x >> (uint)8) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v81 = multiply_half2(v80, v73);
      uint v82 = ((((v28).x >> (uint)16) & (uint)65535) * (uint)65537);
      uint v83 = subtract_half2(((((v29).y >> (uint)0) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v84 = multiply_half2(v83, v82);
      uint v85 = subtract_half2(((((v29).y >> (uint)8) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v86 = multiply_half2(v85, v82);
      uint v87 = subtract_half2(((((v30).y >> (uint)0) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v88 = multiply_half2(v87, v82);
      uint v89 = subtract_half2(((((v30).y >> (uint)8) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v90 = multiply_half2(v89, v82);
      uint v91 = ((((v28).y >> (uint)0) & (uint)65535) * (uint)65537);
      uint v92 = subtract_half2(((((v29).z >> (uint)0) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v93 = multiply_half2(v92, v91);
      uint v94 = subtract_half2(((((v29).z >> (uint)8) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v95 = multiply_half2(v94, v91);
      uint v96 = subtract_half2(((((v30).z >> (uint)0) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v97 = multiply_half2(v96, v91);
      uint v98 = subtract_half2(((((v30).z >> (uint)8) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v99 = multiply_half2(v98, v91);
      uint v100 = ((((v28).y >> (uint)16) & (uint)65535) * (uint)65537);
      uint v101 = subtract_half2(((((v29).w >> (uint)0) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v102 = multiply_half2(v101, v100);
      uint v103 = subtract_half2(((((v29).w >> (uint)8) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v104 = multiply_half2(v103, v100);
      uint v105 = subtract_half2(((((v30).w >> (uint)0) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v106 = multiply_half2(v105, v100);
      uint v107 = subtract_half2(((((v30).w >> (uint)8) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v108 = multiply_half2(v107, v100);
      uint4 v109 = *(uint4*)(x + ((((v18 * (int64_t)2) + v23) * (int64_t)128) + ((int64_t)4 * v8)));
      uint v110 = ((v21 < (int64_t)2) ? (v109).x : (uint)0);
      uint v111 = ((v21 < (int64_t)2) ? (v109).y : (uint)0);
      uint v112 = ((v21 < (int64_t)2) ? (v109).z : (uint)0);
      uint v113 = ((v21 < (int64_t)2) ? (v109).w : (uint)0);
      mma_16x8x16((&(r15_ptr[0])), v75, v84, v77, v86, v110, v111);
      mma_16x8x16((&(r15_ptr[0])), v79, v88, v81, v90, v112, v113);
      mma_16x8x16((&(r16_ptr[0])), v93, v102, v95, v104, v110, v111);
      mma_16x8x16((&(r16_ptr[0])), v97, v106, v99, v108, v112, v113);
    }
    if (v7 > (int64_t)0) {
      float4 v115 = r15_ptr[0];
      *(float4*)(array114_ptr + (((((v7 - (int64_t)1) * (int64_t)2) * (int64_t)32) + v8) * (int64_t)4)) = v115;
      float4 v116 = r16_ptr[0];
      *(float4*)(array114_ptr + ((((((v7 - (int64_t)1) * (int64_t)2) + (int64_t)1) * (int64_t)32) + v8) * (int64_t)4)) = v116;
    }
    __syncthreads();
    if (v7 == (int64_t)0) {
      for (int64_t i117 = (int64_t)0; i117 < (int64_t)7; ++i117) {
        float4 v118 = r15_ptr[0];
        float4 v119 = *(float4*)(array114_ptr + ((((i117 * (int64_t)2) * (int64_t)32) + v8) * (int64_t)4));
        float4 __1;
          __1.x = (v118.x+v119.x);
          __1.y = (v118.y+v119.y);
          __1.z = (v118.z+v119.z);
          __1.w = (v118.w+v119.w);
        r15_ptr[0] = __1;
        float4 v120 = r16_ptr[0];
        float4 v121 = *(float4*)(array114_ptr + (((((i117 * (int64_t)2) + (int64_t)1) * (int64_t)32) + v8) * (int64_t)4));
        float4 __2;
          __2.x = (v120.x+v121.x);
          __2.y = (v120.y+v121.y);
          __2.z = (v120.z+v121.z);
          __2.w = (v120.w+v121.w);
        r16_ptr[0] = __2;
      }
    }
    int64_t v122 = (v14 + ((int64_t)2 * v10));
    if ((v122 < v3) && (v12 == (int64_t)0)) {
      float4 v123 = r15_ptr[0];
      float4 v124 = r16_ptr[0];
      float4 v125 = make_float4((v123).x, (v123).z, (v124).x, (v124).z);
      float4 v126 = make_float4((v125).x, (v125).y, (v125).z, (v125).w);
      *(float4*)(out + ((v122 * (int64_t)320) + ((v13 * (int64_t)32) + ((int64_t)4 * v9)))) = v126;
    }
    int64_t v128 = ((v14 + ((int64_t)2 * v10)) + (int64_t)1);
    if ((v128 < v3) && (v12 == (int64_t)0)) {
      float4 v129 = r15_ptr[0];
      float4 v130 = r16_ptr[0];
      float4 v131 = make_float4((v129).y, (v129).w, (v130).y, (v130).w);
      float4 v132 = make_float4((v131).x, (v131).y, (v131).z, (v131).w);
      *(float4*)(out + ((v128 * (int64_t)320) + ((v13 * (int64_t)32) + ((int64_t)4 * v9)))) = v132;
    }
  }
}

extern "C" __global__ void __launch_bounds__(128) linear_21(int* __restrict__ rows, uchar* __restrict__ matrix, uint* __restrict__ x, float* __restrict__ out) {
  alignas(64) float4 r15_ptr[1];
  alignas(64) float4 r16_ptr[1];
  alignas(64) float4 r17_ptr[1];
  alignas(64) float4 r18_ptr[1];
  alignas(64) float4 r19_ptr[1];
  alignas(64) float4 r20_ptr[1];
  alignas(64) float4 r21_ptr[1];
  alignas(64) float4 r22_ptr[1];
  __shared__ alignas(64) float array92_ptr[3072];
  int v2 = rows[(int64_t)0];
  int64_t v3 = ((int64_t)v2);
  int64_t v4 = ((int64_t)((int)blockIdx.x));
  int64_t v5 = ((int64_t)((int)blockIdx.y));
  int64_t v6 = ((int64_t)((int)threadIdx.x));
  int64_t v7 = (v6 / (int64_t)32);
  int64_t v8 = (v6 % (int64_t)32);
  int64_t v9 = (v8 / (int64_t)4);
  int64_t v10 = (v8 % (int64_t)4);
  int64_t v11 = (v7 / (int64_t)4);
  int64_t v12 = (v7 % (int64_t)4);
  int64_t v13 = (v4 + v11);
  int64_t v14 = (v5 * (int64_t)32);
  if ((v14 < v3) && (v13 < (int64_t)10)) {
    r15_ptr[0] = make_float4(0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/);
    r16_ptr[0] = make_float4(0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/);
    r17_ptr[0] = make_float4(0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/);
    r18_ptr[0] = make_float4(0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/);
    r19_ptr[0] = make_float4(0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/);
    r20_ptr[0] = make_float4(0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/);
    r21_ptr[0] = make_float4(0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/);
    r22_ptr[0] = make_float4(0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/);
    int64_t v23 = ((v3 - (int64_t)1) / (int64_t)8);
    int64_t v24 = min((v5 * (int64_t)4), v23);
    int64_t v25 = min(((v5 * (int64_t)4) + (int64_t)1), v23);
    int64_t v26 = min(((v5 * (int64_t)4) + (int64_t)2), v23);
    int64_t v27 = min(((v5 * (int64_t)4) + (int64_t)3), v23);
    for (int64_t i28 = (int64_t)0; i28 < (int64_t)1; ++i28) {
      int64_t v29 = ((i28 * (int64_t)4) + v12);
      int64_t v30 = min(v29, (int64_t)1);
      uint2 v32 = *(uint2*)(((uint*)matrix) + ((((v13 * (int64_t)2176) + (v30 * (int64_t)1088)) >> (int64_t)2) + ((int64_t)2 * v9)));
      uint4 v33 = *(uint4*)(((uint*)matrix) + ((((v13 * (int64_t)2176) + (v30 * (int64_t)1088)) >> (int64_t)2) + (((int64_t)16 + ((v10 * (int64_t)2) * (int64_t)32)) + ((int64_t)4 * v9))));
      uint4 v34 = *(uint4*)(((uint*)matrix) + (((((v13 * (int64_t)2176) + (v30 * (int64_t)1088)) >> (int64_t)2) + (((int64_t)16 + ((v10 * (int64_t)2) * (int64_t)32)) + ((int64_t)4 * v9))) + (int64_t)32));
      uint v35 = ((((v32).x >> (uint)0) & (uint)65535) * (uint)65537);
      uint v36 = subtract_half2(((((v33).x >> (uint)0) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v37 = multiply_half2(v36, v35);
      uint v38 = subtract_half2(((((v33).x >> (uint)8) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v39 = multiply_half2(v38, v35);
      uint v40 = subtract_half2(((((v34).x >> (uint)0) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v41 = multiply_half2(v40, v35);
      uint v42 = subtract_half2(((((v34).x >> (uint)8) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v43 = multiply_half2(v42, v35);
      uint v44 = ((((v32).x >> (uint)16) & (uint)65535) * (uint)65537);
      uint v45 = subtract_half2(((((v33).y >> (uint)0) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v46 = multiply_half2(v45, v44);
      uint v47 = subtract_half2(((((v33).y >> (uint)8) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v48 = multiply_half2(v47, v44);
      uint v49 = subtract_half2(((((v34).y >> (uint)0) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v50 = multiply_half2(v49, v44);
      uint v51 = subtract_half2(((((v34).y >> (uint)8) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v52 = multiply_half2(v51, v44);
      uint v53 = ((((v32).y >> (uint)0) & (uint)65535) * (uint)65537);
      uint v54 = subtract_half2(((((v33).z >> (uint)0) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v55 = multiply_half2(v54, v53);
      uint v56 = subtract_half2(((((v33).z >> (uint)8) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v57 = multiply_half2(v56, v53);
      uint v58 = subtract_half2(((((v34).z >> (uint)0) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v59 = multiply_half2(v58, v53);
      uint v60 = subtract_half2(((((v34).z >> (uint)8) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v61 = multiply_half2(v60, v53);
      uint v62 = ((((v32).y >> (uint)16) & (uint)65535) * (uint)65537);
      uint v63 = subtract_half2(((((v33).w >> (uint)0) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v64 = multiply_half2(v63, v62);
      uint v65 = subtract_half2(((((v33).w >> (uint)8) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v66 = multiply_half2(v65, v62);
      uint v67 = subtract_half2(((((v34).w >> (uint)0) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v68 = multiply_half2(v67, v62);
      uint v69 = subtract_half2(((((v34).w >> (uint)8) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v70 = multiply_half2(v69, v62);
      uint4 v72 = *(uint4*)(x + ((((v24 * (int64_t)2) + v30) * (int64_t)128) + ((int64_t)4 * v8)));
      uint v73 = ((v29 < (int64_t)2) ? (v72).x : (uint)0);
      uint v74 = ((v29 < (int64_t)2) ? (v72).y : (uint)0);
      uint v75 = ((v29 < (int64_t)2) ? (v72).z : (uint)0);
      uint v76 = ((v29 < (int64_t)2) ? (v72).w : (uint)0);
      mma_16x8x16((&(r15_ptr[0])), v37, v46, v39, v48, v73, v74);
      mma_16x8x16((&(r15_ptr[0])), v41, v50, v43, v52, v75, v76);
      mma_16x8x16((&(r19_ptr[0])), v55, v64, v57, v66, v73, v74);
      mma_16x8x16((&(r19_ptr[0])), v59, v68, v61, v70, v75, v76);
      uint4 v77 = *(uint4*)(x + ((((v25 * (int64_t)2) + v30) * (int64_t)128) + ((int64_t)4 * v8)));
      uint v78 = ((v29 < (int64_t)2) ? (v77).x : (uint)0);
      uint v79 = ((v29 < (int64_t)2) ? (v77).y : (uint)0);
      uint v80 = ((v29 < (int64_t)2) ? (v77).z : (uint)0);
      uint v81 = ((v29 < (int64_t)2) ? (v77).w : (uint)0);
      mma_16x8x16((&(r16_ptr[0])), v37, v46, v39, v48, v78, v79);
      mma_16x8x16((&(r16_ptr[0])), v41, v50, v43, v52, v80, v81);
      mma_16x8x16((&(r20_ptr[0])), v55, v64, v57, v66, v78, v79);
      mma_16x8x16((&(r20_ptr[0])), v59, v68, v61, v70, v80, v81);
      uint4 v82 = *(uint4*)(x + ((((v26 * (int64_t)2) + v30) * (int64_t)128) + ((int64_t)4 * v8)));
      uint v83 = ((v29 < (int64_t)2) ? (v82).x : (uint)0);
      uint v84 = ((v29 < (int64_t)2) ? (v82).y : (uint)0);
      uint v85 = ((v29 < (int64_t)2) ? (v82).z : (uint)0);
      uint v86 = ((v29 < (int64_t)2) ? (v82).w : (uint)0);
      mma_16x8x16((&(r17_ptr[0])), v37, v46, v39, v48, v83, v84);
      mma_16x8x16((&(r17_ptr[0])), v41, v50, v43, v52, v85, v86);
      mma_16x8x16((&(r21_ptr[0])), v55, v64, v57, v66, v83, v84);
      mma_16x8x16((&(r21_ptr[0])), v59, v68, v61, v70, v85, v86);
      uint4 v87 = *(uint4*)(x + ((((v27 * (int64_t)2) + v30) * (int64_t)128) + ((int64_t)4 * v8)));
      uint v88 = ((v29 < (int64_t)2) ? (v87).x : (uint)0);
      uint v89 = ((v29 < (int64_t)2) ? (v87).y : (uint)0);
      uint v90 = ((v29 < (int64_t)2) ? (v87).z : (uint)0);
      uint v91 = ((v29 < (int64_t)2) ? (v87).w : (uint)0);
      mma_16x8x16((&(r18_ptr[0])), v37, v46, v39, v48, v88, v89);
      mma_16x8x16((&(r18_ptr[0])), v41, v50, v43, v52, v90, v91);
      mma_16x8x16((&(r22_ptr[0])), v55, v64, v57, v66, v88, v89);
      mma_16x8x16((&(r22_ptr[0])), v59, v68, v61, v70, v90, v91);
    }
    if (v7 > (int64_t)0) {
      float4 v93 = r15_ptr[0];
      *(float4*)(array92_ptr + (((((v7 - (int64_t)1) * (int64_t)8) * (int64_t)32) + v8) * (int64_t)4)) = v93;
      float4 v94 = r16_ptr[0];
      *(float4*)(array92_ptr + ((((((v7 - (int64_t)1) * (int64_t)8) + (int64_t)1) * (int64_t)32) + v8) * (int64_t)4)) = v94;
      float4 v95 = r17_ptr[0];
      *(float4*)(array92_ptr + ((((((v7 - (int64_t)1) * (int64_t)8) + (int64_t)2) * (int64_t)32) + v8) * (int64_t)4)) = v95;
      float4 v96 = r18_ptr[0];
      *(float4*)(array92_ptr + ((((((v7 - (int64_t)1) * (int64_t)8) + (int64_t)3) * (int64_t)32) + v8) * (int64_t)4)) = v96;
      float4 v97 = r19_ptr[0];
      *(float4*)(array92_ptr + ((((((v7 - (int64_t)1) * (int64_t)8) + (int64_t)4) * (int64_t)32) + v8) * (int64_t)4)) = v97;
      float4 v98 = r20_ptr[0];
      *(float4*)(array92_ptr + ((((((v7 - (int64_t)1) * (int64_t)8) + (int64_t)5) * (int64_t)32) + v8) * (int64_t)4)) = v98;
      float4 v99 = r21_ptr[0];
      *(float4*)(array92_ptr + ((((((v7 - (int64_t)1) * (int64_t)8) + (int64_t)6) * (int64_t)32) + v8) * (int64_t)4)) = v99;
      float4 v100 = r22_ptr[0];
      *(float4*)(array92_ptr + ((((((v7 - (int64_t)1) * (int64_t)8) + (int64_t)7) * (int64_t)32) + v8) * (int64_t)4)) = v100;
    }
    __syncthreads();
    if (v7 == (int64_t)0) {
      for (int64_t i101 = (int64_t)0; i101 < (int64_t)3; ++i101) {
        float4 v102 = r15_ptr[0];
        float4 v103 = *(float4*)(array92_ptr + ((((i101 * (int64_t)8) * (int64_t)32) + v8) * (int64_t)4));
        float4 __1;
          __1.x = (v102.x+v103.x);
          __1.y = (v102.y+v103.y);
          __1.z = (v102.z+v103.z);
          __1.w = (v102.w+v103.w);
        r15_ptr[0] = __1;
        float4 v104 = r16_ptr[0];
        float4 v105 = *(float4*)(array92_ptr + (((((i101 * (int64_t)8) + (int64_t)1) * (int64_t)32) + v8) * (int64_t)4));
        float4 __2;
          __2.x = (v104.x+v105.x);
          __2.y = (v104.y+v105.y);
          __2.z = (v104.z+v105.z);
          __2.w = (v104.w+v105.w);
        r16_ptr[0] = __2;
        float4 v106 = r17_ptr[0];
        float4 v107 = *(float4*)(array92_ptr + (((((i101 * (int64_t)8) + (int64_t)2) * (int64_t)32) + v8) * (int64_t)4));
        float4 __3;
          __3.x = (v106.x+v107.x);
          __3.y = (v106.y+v107.y);
          __3.z = (v106.z+v107.z);
          __3.w = (v106.w+v107.w);
        r17_ptr[0] = __3;
        float4 v108 = r18_ptr[0];
        float4 v109 = *(float4*)(array92_ptr + (((((i101 * (int64_t)8) + (int64_t)3) * (int64_t)32) + v8) * (int64_t)4));
        float4 __4;
          __4.x = (v108.x+v109.x);
          __4.y = (v108.y+v109.y);
          __4.z = (v108.z+v109.z);
          __4.w = (v108.w+v109.w);
        r18_ptr[0] = __4;
        float4 v110 = r19_ptr[0];
        float4 v111 = *(float4*)(array92_ptr + (((((i101 * (int64_t)8) + (int64_t)4) * (int64_t)32) + v8) * (int64_t)4));
        float4 __5;
          __5.x = (v110.x+v111.x);
          __5.y = (v110.y+v111.y);
          __5.z = (v110.z+v111.z);
          __5.w = (v110.w+v111.w);
        r19_ptr[0] = __5;
        float4 v112 = r20_ptr[0];
        float4 v113 = *(float4*)(array92_ptr + (((((i101 * (int64_t)8) + (int64_t)5) * (int64_t)32) + v8) * (int64_t)4));
        float4 __6;
          __6.x = (v112.x+v113.x);
          __6.y = (v112.y+v113.y);
          __6.z = (v112.z+v113.z);
          __6.w = (v112.w+v113.w);
        r20_ptr[0] = __6;
        float4 v114 = r21_ptr[0];
        float4 v115 = *(float4*)(array92_ptr + (((((i101 * (int64_t)8) + (int64_t)6) * (int64_t)32) + v8) * (int64_t)4));
        float4 __7;
          __7.x = (v114.x+v115.x);
          __7.y = (v114.y+v115.y);
          __7.z = (v114.z+v115.z);
          __7.w = (v114.w+v115.w);
        r21_ptr[0] = __7;
        float4 v116 = r22_ptr[0];
        float4 v117 = *(float4*)(array92_ptr + (((((i101 * (int64_t)8) + (int64_t)7) * (int64_t)32) + v8) * (int64_t)4));
        float4 __8;
          __8.x = (v116.x+v117.x);
          __8.y = (v116.y+v117.y);
          __8.z = (v116.z+v117.z);
          __8.w = (v116.w+v117.w);
        r22_ptr[0] = __8;
      }
    }
    int64_t v118 = (v14 + ((int64_t)2 * v10));
    if ((v118 < v3) && (v12 == (int64_t)0)) {
      float4 v119 = r15_ptr[0];
      float4 v120 = r19_ptr[0];
      float4 v121 = make_float4((v119).x, (v119).z, (v120).x, (v120).z);
      float4 v122 = make_float4((v121).x, (v121).y, (v121).z, (v121).w);
      *(float4*)(out + ((v118 * (int64_t)320) + ((v13 * (int64_t)32) + ((int64_t)4 * v9)))) = v122;
    }
    int64_t v124 = ((v14 + ((int64_t)2 * v10)) + (int64_t)1);
    if ((v124 < v3) && (v12 == (int64_t)0)) {
      float4 v125 = r15_ptr[0];
      float4 v126 = r19_ptr[0];
      float4 v127 = make_float4((v125).y, (v125).w, (v126).y, (v126).w);
      float4 v128 = make_float4((v127).x, (v127).y, (v127).z, (v127).w);
      *(float4*)(out + ((v124 * (int64_t)320) + ((v13 * (int64_t)32) + ((int64_t)4 * v9)))) = v128;
    }
    int64_t v129 = ((v14 + (int64_t)8) + ((int64_t)2 * v10));
    if ((v129 < v3) && (v12 == (int64_t)0)) {
      float4 v130 = r16_ptr[0];
      float4 v131 = r20_ptr[0];
      float4 v132 = make_float4((v130).x, (v130).z, (v131).x, (v131).z);
      float4 v133 = make_float4((v132).x, (v132).y, (v132).z, (v132).w);
      *(float4*)(out + ((v129 * (int64_t)320) + ((v13 * (int64_t)32) + ((int64_t)4 * v9)))) = v133;
    }
    int64_t v134 = (((v14 + (int64_t)8) + ((int64_t)2 * v10)) + (int64_t)1);
    if ((v134 < v3) && (v12 == (int64_t)0)) {
      float4 v135 = r16_ptr[0];
      float4 v136 = r20_ptr[0];
      float4 v137 = make_float4((v135).y, (v135).w, (v136).y, (v136).w);
      float4 v138 = make_float4((v137).x, (v137).y, (v137).z, (v137).w);
      *(float4*)(out + ((v134 * (int64_t)320) + ((v13 * (int64_t)32) + ((int64_t)4 * v9)))) = v138;
    }
    int64_t v139 = ((v14 + (int64_t)16) + ((int64_t)2 * v10));
    if ((v139 < v3) && (v12 == (int64_t)0)) {
      float4 v140 = r17_ptr[0];
      float4 v141 = r21_ptr[0];
      float4 v142 = make_float4((v140).x, (v140).z, (v141).x, (v141).z);
      float4 v143 = make_float4((v142).x, (v142).y, (v142).z, (v142).w);
      *(float4*)(out + ((v139 * (int64_t)320) + ((v13 * (int64_t)32) + ((int64_t)4 * v9)))) = v143;
    }
    int64_t v144 = (((v14 + (int64_t)16) + ((int64_t)2 * v10)) + (int64_t)1);
    if ((v144 < v3) && (v12 == (int64_t)0)) {
      float4 v145 = r17_ptr[0];
      float4 v146 = r21_ptr[0];
      float4 v147 = make_float4((v145).y, (v145).w, (v146).y, (v146).w);
      float4 v148 = make_float4((v147).x, (v147).y, (v147).z, (v147).w);
      *(float4*)(out + ((v144 * (int64_t)320) + ((v13 * (int64_t)32) + ((int64_t)4 * v9)))) = v148;
    }
    int64_t v149 = ((v14 + (int64_t)24) + ((int64_t)2 * v10));
    if ((v149 < v3) && (v12 == (int64_t)0)) {
      float4 v150 = r18_ptr[0];
      float4 v151 = r22_ptr[0];
      float4 v152 = make_float4((v150).x, (v150).z, (v151).x, (v151).z);
      float4 v153 = make_float4((v152).x, (v152).y, (v152).z, (v152).w);
      *(float4*)(out + ((v149 * (int64_t)320) + ((v13 * (int64_t)32) + ((int64_t)4 * v9)))) = v153;
    }
    int64_t v154 = (((v14 + (int64_t)24) + ((int64_t)2 * v10)) + (int64_t)1);
    if ((v154 < v3) && (v12 == (int64_t)0)) {
      float4 v155 = r18_ptr[0];
      float4 v156 = r22_ptr[0];
      float4 v157 = make_float4((v155).y, (v155).w, (v156).y, (v156).w);
      float4 v158 = make_float4((v157).x, (v157).y, (v157).z, (v157).w);
      *(float4*)(out + ((v154 * (int64_t)320) + ((v13 * (int64_t)32) + ((int64_t)4 * v9)))) = v158;
    }
  }
}

extern "C" __global__ void __launch_bounds__(128) linear_22(int* __restrict__ rows, uchar* __restrict__ matrix, uint* __restrict__ x, float* __restrict__ out) {
  alignas(64) float4 r15_ptr[1];
  alignas(64) float4 r16_ptr[1];
  alignas(64) float4 r17_ptr[1];
  alignas(64) float4 r18_ptr[1];
  alignas(64) float4 r19_ptr[1];
  alignas(64) float4 r20_ptr[1];
  alignas(64) float4 r21_ptr[1];
  alignas(64) float4 r22_ptr[1];
  alignas(64) float4 r23_ptr[1];
  alignas(64) float4 r24_ptr[1];
  alignas(64) float4 r25_ptr[1];
  alignas(64) float4 r26_ptr[1];
  alignas(64) float4 r27_ptr[1];
  alignas(64) float4 r28_ptr[1];
  alignas(64) float4 r29_ptr[1];
  alignas(64) float4 r30_ptr[1];
  int v2 = rows[(int64_t)0];
  int64_t v3 = ((int64_t)v2);
  int64_t v4 = ((int64_t)((int)blockIdx.x));
  int64_t v5 = ((int64_t)((int)blockIdx.y));
  int64_t v6 = ((int64_t)((int)threadIdx.x));
  int64_t v7 = (v6 / (int64_t)32);
  int64_t v8 = (v6 % (int64_t)32);
  int64_t v9 = (v8 / (int64_t)4);
  int64_t v10 = (v8 % (int64_t)4);
  int64_t v11 = v7;
  int64_t v12 = (int64_t)0;
  int64_t v13 = ((v4 * (int64_t)4) + v11);
  int64_t v14 = (v5 * (int64_t)64);
  if ((v14 < v3) && (v13 < (int64_t)10)) {
    r15_ptr[0] = make_float4(0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/);
    r16_ptr[0] = make_float4(0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/);
    r17_ptr[0] = make_float4(0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/);
    r18_ptr[0] = make_float4(0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/);
    r19_ptr[0] = make_float4(0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/);
    r20_ptr[0] = make_float4(0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/);
    r21_ptr[0] = make_float4(0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/);
    r22_ptr[0] = make_float4(0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/);
    r23_ptr[0] = make_float4(0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/);
    r24_ptr[0] = make_float4(0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/);
    r25_ptr[0] = make_float4(0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/);
    r26_ptr[0] = make_float4(0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/);
    r27_ptr[0] = make_float4(0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/);
    r28_ptr[0] = make_float4(0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/);
    r29_ptr[0] = make_float4(0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/);
    r30_ptr[0] = make_float4(0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/, 0x0p+0f/*0.000000e+00*/);
    int64_t v31 = ((v3 - (int64_t)1) / (int64_t)8);
    int64_t v32 = min((v5 * (int64_t)8), v31);
    int64_t v33 = min(((v5 * (int64_t)8) + (int64_t)1), v31);
    int64_t v34 = min(((v5 * (int64_t)8) + (int64_t)2), v31);
    int64_t v35 = min(((v5 * (int64_t)8) + (int64_t)3), v31);
    int64_t v36 = min(((v5 * (int64_t)8) + (int64_t)4), v31);
    int64_t v37 = min(((v5 * (int64_t)8) + (int64_t)5), v31);
    int64_t v38 = min(((v5 * (int64_t)8) + (int64_t)6), v31);
    int64_t v39 = min(((v5 * (int64_t)8) + (int64_t)7), v31);
    for (int64_t i40 = (int64_t)0; i40 < (int64_t)2; ++i40) {
      int64_t v41 = (i40 + v12);
      int64_t v42 = min(v41, (int64_t)1);
      uint2 v44 = *(uint2*)(((uint*)matrix) + ((((v13 * (int64_t)2176) + (v42 * (int64_t)1088)) >> (int64_t)2) + ((int64_t)2 * v9)));
      uint4 v45 = *(uint4*)(((uint*)matrix) + ((((v13 * (int64_t)2176) + (v42 * (int64_t)1088)) >> (int64_t)2) + (((int64_t)16 + ((v10 * (int64_t)2) * (int64_t)32)) + ((int64_t)4 * v9))));
      uint4 v46 = *(uint4*)(((uint*)matrix) + (((((v13 * (int64_t)2176) + (v42 * (int64_t)1088)) >> (int64_t)2) + (((int64_t)16 + ((v10 * (int64_t)2) * (int64_t)32)) + ((int64_t)4 * v9))) + (int64_t)32));
      uint v47 = ((((v44).x >> (uint)0) & (uint)65535) * (uint)65537);
      uint v48 = subtract_half2(((((v45).x >> (uint)0) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v49 = multiply_half2(v48, v47);
      uint v50 = subtract_half2(((((v45).x >> (uint)8) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v51 = multiply_half2(v50, v47);
      uint v52 = subtract_half2(((((v46).x >> (uint)0) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v53 = multiply_half2(v52, v47);
      uint v54 = subtract_half2(((((v46).x >> (uint)8) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v55 = multiply_half2(v54, v47);
      uint v56 = ((((v44).x >> (uint)16) & (uint)65535) * (uint)65537);
      uint v57 = subtract_half2(((((v45).y >> (uint)0) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v58 = multiply_half2(v57, v56);
      uint v59 = subtract_half2(((((v45).y >> (uint)8) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v60 = multiply_half2(v59, v56);
      uint v61 = subtract_half2(((((v46).y >> (uint)0) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v62 = multiply_half2(v61, v56);
      uint v63 = subtract_half2(((((v46).y >> (uint)8) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v64 = multiply_half2(v63, v56);
      uint v65 = ((((v44).y >> (uint)0) & (uint)65535) * (uint)65537);
      uint v66 = subtract_half2(((((v45).z >> (uint)0) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v67 = multiply_half2(v66, v65);
      uint v68 = subtract_half2(((((v45).z >> (uint)8) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v69 = multiply_half2(v68, v65);
      uint v70 = subtract_half2(((((v46).z >> (uint)0) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v71 = multiply_half2(v70, v65);
      uint v72 = subtract_half2(((((v46).z >> (uint)8) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v73 = multiply_half2(v72, v65);
      uint v74 = ((((v44).y >> (uint)16) & (uint)65535) * (uint)65537);
      uint v75 = subtract_half2(((((v45).w >> (uint)0) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v76 = multiply_half2(v75, v74);
      uint v77 = subtract_half2(((((v45).w >> (uint)8) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v78 = multiply_half2(v77, v74);
      uint v79 = subtract_half2(((((v46).w >> (uint)0) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v80 = multiply_half2(v79, v74);
      uint v81 = subtract_half2(((((v46).w >> (uint)8) & (uint)16711935) ^ (uint)1686135936), (uint)1686135936);
      uint v82 = multiply_half2(v81, v74);
      uint4 v84 = *(uint4*)(x + ((((v32 * (int64_t)2) + v42) * (int64_t)128) + ((int64_t)4 * v8)));
      mma_16x8x16((&(r15_ptr[0])), v49, v58, v51, v60, (v84).x, (v84).y);
      mma_16x8x16((&(r15_ptr[0])), v53, v62, v55, v64, (v84).z, (v84).w);
      mma_16x8x16((&(r23_ptr[0])), v67, v76, v69, v78, (v84).x, (v84).y);
      mma_16x8x16((&(r23_ptr[0])), v71, v80, v73, v82, (v84).z, (v84).w);
      uint4 v85 = *(uint4*)(x + ((((v33 * (int64_t)2) + v42) * (int64_t)128) + ((int64_t)4 * v8)));
      mma_16x8x16((&(r16_ptr[0])), v49, v58, v51, v60, (v85).x, (v85).y);
      mma_16x8x16((&(r16_ptr[0])), v53, v62, v55, v64, (v85).z, (v85).w);
      mma_16x8x16((&(r24_ptr[0])), v67, v76, v69, v78, (v85).x, (v85).y);
      mma_16x8x16((&(r24_ptr[0])), v71, v80, v73, v82, (v85).z, (v85).w);
      uint4 v86 = *(uint4*)(x + ((((v34 * (int64_t)2) + v42) * (int64_t)128) + ((int64_t)4 * v8)));
      mma_16x8x16((&(r17_ptr[0])), v49, v58, v51, v60, (v86).x, (v86).y);
      mma_16x8x16((&(r17_ptr[0])), v53, v62, v55, v64, (v86).z, (v86).w);
      mma_16x8x16((&(r25_ptr[0])), v67, v76, v69, v78, (v86).x, (v86).y);
      mma_16x8x16((&(r25_ptr[0])), v71, v80, v73, v82, (v86).z, (v86).w);
      uint4 v87 = *(uint4*)(x + ((((v35 * (int64_t)2) + v42) * (int64_t)128) + ((int64_t)4 * v8)));
      mma_16x8x16((&(r18_ptr[0])), v49, v58, v51, v60, (v87).x, (v87).y);
      mma_16x8x16((&(r18_ptr[0])), v53, v62, v55, v64, (v87).z, (v87).w);
      mma_16x8x16((&(r26_ptr[0])), v67, v76, v69, v78, (v87).x, (v87).y);
      mma_16x8x16((&(r26_ptr[0])), v71, v80, v73, v82, (v87).z, (v87).w);
      uint4 v88 = *(uint4*)(x + ((((v36 * (int64_t)2) + v42) * (int64_t)128) + ((int64_t)4 * v8)));
      mma_16x8x16((&(r19_ptr[0])), v49, v58, v51, v60, (v88).x, (v88).y);
      mma_16x8x16((&(r19_ptr[0])), v53, v62, v55, v64, (v88).z, (v88).w);
      mma_16x8x16((&(r27_ptr[0])), v67, v76, v69, v78, (v88).x, (v88).y);
      mma_16x8x16((&(r27_ptr[0])), v71, v80, v73, v82, (v88).z, (v88).w);
      uint4 v89 = *(uint4*)(x + ((((v37 * (int64_t)2) + v42) * (int64_t)128) + ((int64_t)4 * v8)));
      mma_16x8x16((&(r20_ptr[0])), v49, v58, v51, v60, (v89).x, (v89).y);
      mma_16x8x16((&(r20_ptr[0])), v53, v62, v55, v64, (v89).z, (v89).w);
      mma_16x8x16((&(r28_ptr[0])), v67, v76, v69, v78, (v89).x, (v89).y);
      mma_16x8x16((&(r28_ptr[0])), v71, v80, v73, v82, (v89).z, (v89).w);
      uint4 v90 = *(uint4*)(x + ((((v38 * (int64_t)2) + v42) * (int64_t)128) + ((int64_t)4 * v8)));
      mma_16x8x16((&(r21_ptr[0])), v49, v58, v51, v60, (v90).x, (v90).y);
      mma_16x8x16((&(r21_ptr[0])), v53, v62, v55, v64, (v90).z, (v90).w);
      mma_16x8x16((&(r29_ptr[0])), v67, v76, v69, v78, (v90).x, (v90).y);
      mma_16x8x16((&(r29_ptr[0])), v71, v80, v73, v82, (v90).z, (v90).w);
      uint4 v91 = *(uint4*)(x + ((((v39 * (int64_t)2) + v42) * (int64_t)128) + ((int64_t)4 * v8)));
      mma_16x8x16((&(r22_ptr[0])), v49, v58, v51, v60, (v91).x, (v91).y);
      mma_16x8x16((&(r22_ptr[0])), v53, v62, v55, v64, (v91).z, (v91).w);
      mma_16x8x16((&(r30_ptr[0])), v67, v76, v69, v78, (v91).x, (v91).y);
      mma_16x8x16((&(r30_ptr[0])), v71, v80, v73, v82, (v91).z, (v91).w);
    }
    int64_t v92 = (v14 + ((int64_t)2 * v10));
    if ((v92 < v3) && (v12 == (int64_t)0)) {
      float4 v93 = r15_ptr[0];
      float4 v94 = r23_ptr[0];
      float4 v95 = make_float4((v93).x, (v93).z, (v94).x, (v94).z);
      float4 v96 = make_float4((v95).x, (v95).y, (v95).z, (v95).w);
      *(float4*)(out + ((v92 * (int64_t)320) + ((v13 * (int64_t)32) + ((int64_t)4 * v9)))) = v96;
    }
    int64_t v98 = ((v14 + ((int64_t)2 * v10)) + (int64_t)1);
    if ((v98 < v3) && (v12 == (int64_t)0)) {
      float4 v99 = r15_ptr[0];
      float4 v100 = r23_ptr[0];
      float4 v101 = make_float4((v99).y, (v99).w, (v100).y, (v100).w);
      float4 v102 = make_float4((v101).x, (v101).y, (v101).z, (v101).w);
      *(float4*)(out + ((v98 * (int64_t)320) + ((v13 * (int64_t)32) + ((int64_t)4 * v9)))) = v102;
    }
    int64_t v103 = ((v14 + (int64_t)8) + ((int64_t)2 * v10));
    if ((v103 < v3) && (v12 == (int64_t)0)) {
      float4 v104 = r16_ptr[0];
      float4 v105 = r24_ptr[0];
      float4 v106 = make_float4((v104).x, (v104).z, (v105).x, (v105).z);
      float4 v107 = make_float4((v106).x, (v106).y, (v106).z, (v106).w);
      *(float4*)(out + ((v103 * (int64_t)320) + ((v13 * (int64_t)32) + ((int64_t)4 * v9)))) = v107;
    }
    int64_t v108 = (((v14 + (int64_t)8) + ((int64_t)2 * v10)) + (int64_t)1);
    if ((v108 < v3) && (v12 == (int64_t)0)) {
      float4 v109 = r16_ptr[0];
      float4 v110 = r24_ptr[0];
      float4 v111 = make_float4((v109).y, (v109).w, (v110).y, (v110).w);
      float4 v112 = make_float4((v111).x, (v111).y, (v111).z, (v111).w);
      *(float4*)(out + ((v108 * (int64_t)320) + ((v13 * (int64_t)32) + ((int64_t)4 * v9)))) = v112;
    }
    int64_t v113 = ((v14 + (int64_t)16) + ((int64_t)2 * v10));
    if ((v113 < v3) && (v12 == (int64_t)0)) {
      float4 v114 = r17_ptr[0];
      float4 v115 = r25_ptr[0];
      float4 v116 = make_float4((v114).x, (v114).z, (v115).x, (v115).z);
      float4 v117 = make_float4((v116).x, (v116).y, (v116).z, (v116).w);
      *(float4*)(out + ((v113 * (int64_t)320) + ((v13 * (int64_t)32) + ((int64_t)4 * v9)))) = v117;
    }
    int64_t v118 = (((v14 + (int64_t)16) + ((int64_t)2 * v10)) + (int64_t)1);
    if ((v118 < v3) && (v12 == (int64_t)0)) {
      float4 v119 = r17_ptr[0];
      float4 v120 = r25_ptr[0];
      float4 v121 = make_float4((v119).y, (v119).w, (v120).y, (v120).w);
      float4 v122 = make_float4((v121).x, (v121).y, (v121).z, (v121).w);
      *(float4*)(out + ((v118 * (int64_t)320) + ((v13 * (int64_t)32) + ((int64_t)4 * v9)))) = v122;
    }
    int64_t v123 = ((v14 + (int64_t)24) + ((int64_t)2 * v10));
    if ((v123 < v3) && (v12 == (int64_t)0)) {
      float4 v124 = r18_ptr[0];
      float4 v125 = r26_ptr[0];
      float4 v126 = make_float4((v124).x, (v124).z, (v125).x, (v125).z);
      float4 v127 = make_float4((v126).x, (v126).y, (v126).z, (v126).w);
      *(float4*)(out + ((v123 * (int64_t)320) + ((v13 * (int64_t)32) + ((int64_t)4 * v9)))) = v127;
    }
    int64_t v128 = (((v14 + (int64_t)24) + ((int64_t)2 * v10)) + (int64_t)1);
    if ((v128 < v3) && (v12 == (int64_t)0)) {
      float4 v129 = r18_ptr[0];
      float4 v130 = r26_ptr[0];
      float4 v131 = make_float4((v129).y, (v129).w, (v130).y, (v130).w);
      float4 v132 = make_float4((v131).x, (v131).y, (v131).z, (v131).w);
      *(float4*)(out + ((v128 * (int64_t)320) + ((v13 * (int64_t)32) + ((int64_t)4 * v9)))) = v132;
    }
    int64_t v133 = ((v14 + (int64_t)32) + ((int64_t)2 * v10));
    if ((v133 < v3) && (v12 == (int64_t)0)) {
      float4 v134 = r19_ptr[0];
      float4 v135 = r27_ptr[0];
      float4 v136 = make_float4((v134).x, (v134).z, (v135).x, (v135).z);
      float4 v137 = make_float4((v136).x, (v136).y, (v136).z, (v136).w);
      *(float4*)(out + ((v133 * (int64_t)320) + ((v13 * (int64_t)32) + ((int64_t)4 * v9)))) = v137;
    }
    int64_t v138 = (((v14 + (int64_t)32) + ((int64_t)2 * v10)) + (int64_t)1);
    if ((v138 < v3) && (v12 == (int64_t)0)) {
      float4 v139 = r19_ptr[0];
      float4 v140 = r27_ptr[0];
      float4 v141 = make_float4((v139).y, (v139).w, (v140).y, (v140).w);
      float4 v142 = make_float4((v141).x, (v141).y, (v141).z, (v141).w);
      *(float4*)(out + ((v138 * (int64_t)320) + ((v13 * (int64_t)32) + ((int64_t)4 * v9)))) = v142;
    }
    int64_t v143 = ((v14 + (int64_t)40) + ((int64_t)2 * v10));
    if ((v143 < v3) && (v12 == (int64_t)0)) {
      float4 v144 = r20_ptr[0];
      float4 v145 = r28_ptr[0];
      float4 v146 = make_float4((v144).x, (v144).z, (v145).x, (v145).z);
      float4 v147 = make_float4((v146).x, (v146).y, (v146).z, (v146).w);
      *(float4*)(out + ((v143 * (int64_t)320) + ((v13 * (int64_t)32) + ((int64_t)4 * v9)))) = v147;
    }
    int64_t v148 = (((v14 + (int64_t)40) + ((int64_t)2 * v10)) + (int64_t)1);
    if ((v148 < v3) && (v12 == (int64_t)0)) {
      float4 v149 = r20_ptr[0];
      float4 v150 = r28_ptr[0];
      float4 v151 = make_float4((v149).y, (v149).w, (v150).y, (v150).w);
      float4 v152 = make_float4((v151).x, (v151).y, (v151).z, (v151).w);
      *(float4*)(out + ((v148 * (int64_t)320) + ((v13 * (int64_t)32) + ((int64_t)4 * v9)))) = v152;
    }
    int64_t v153 = ((v14 + (int64_t)48) + ((int64_t)2 * v10));
    if ((v153 < v3) && (v12 == (int64_t)0)) {
      float4 v154 = r21_ptr[0];
      float4 v155 = r29_ptr[0];
      float4 v156 = make_float4((v154).x, (v154).z, (v155).x, (v155).z);
      float4 v157 = make_float4((v156).x, (v156).y, (v156).z, (v156).w);
      *(float4*)(out + ((v153 * (int64_t)320) + ((v13 * (int64_t)32) + ((int64_t)4 * v9)))) = v157;
    }
    int64_t v158 = (((v14 + (int64_t)48) + ((int64_t)2 * v10)) + (int64_t)1);
    if ((v158 < v3) && (v12 == (int64_t)0)) {
      float4 v159 = r21_ptr[0];
      float4 v160 = r29_ptr[0];
      float4 v161 = make_float4((v159).y, (v159).w, (v160).y, (v160).w);
      float4 v162 = make_float4((v161).x, (v161).y, (v161).z, (v161).w);
      *(float4*)(out + ((v158 * (int64_t)320) + ((v13 * (int64_t)32) + ((int64_t)4 * v9)))) = v162;
    }
    int64_t v163 = ((v14 + (int64_t)56) + ((int64_t)2 * v10));
    if ((v163 < v3) && (v12 == (int64_t)0)) {
      float4 v164 = r22_ptr[0];
      float4 v165 = r30_ptr[0];
      float4 v166 = make_float4((v164).x, (v164).z, (v165).x, (v165).z);
      float4 v167 = make_float4((v166).x, (v166).y, (v166).z, (v166).w);
      *(float4*)(out + ((v163 * (int64_t)320) + ((v13 * (int64_t)32) + ((int64_t)4 * v9)))) = v167;
    }
    int64_t v168 = (((v14 + (int64_t)56) + ((int64_t)2 * v10)) + (int64_t)1);
    if ((v168 < v3) && (v12 == (int64_t)0)) {
      float4 v169 = r22_ptr[0];
      float4 v170 = r30_ptr[0];
      float4 v171 = make_float4((v169).y, (v169).w, (v170).y, (v170).w);
      float4 v172 = make_float4((v171).x, (v171).y, (v171).z, (v171).w);
      *(float4*)(out + ((v168 * (int64_t)320) + ((v13 * (int64_t)32) + ((int64_t)4 * v9)))) = v172;
    }
  }
}

extern "C" __global__ void __launch_bounds__(512) argmax_23(int* __restrict__ rows, uint* __restrict__ allowed, float* __restrict__ logits, int* __restrict__ choices) {
  alignas(64) float r11_ptr[1];
  alignas(64) int r12_ptr[1];
  __shared__ alignas(64) float array26_ptr[16];
  __shared__ alignas(64) int array49_ptr[16];
  int v2 = rows[(int64_t)0];
  int64_t v3 = ((int64_t)v2);
  int64_t v4 = ((int64_t)((int)blockIdx.x));
  int64_t v5 = ((int64_t)((int)blockIdx.y));
  int64_t v6 = ((int64_t)((int)threadIdx.x));
  int64_t v7 = (v6 / (int64_t)32);
  int64_t v8 = (v6 % (int64_t)32);
  int64_t v9 = (v8 / (int64_t)4);
  int64_t v10 = (v8 % (int64_t)4);
  if (v5 < v3) {
    r11_ptr[0] = -0x1.c363cbf21f28ap+127f/*-3.000000e+38*/;
    r12_ptr[0] = 0;
    for (int64_t i13 = (int64_t)0; i13 < (int64_t)1; ++i13) {
      int64_t v14 = ((i13 * (int64_t)512) + v6);
      if (v14 < (int64_t)80) {
        int v15 = ((int)((int64_t)4 * v14));
        uint v17 = allowed[((v5 * (int64_t)10) + (v14 >> (int64_t)3))];
        float4 v19 = *(float4*)(logits + ((v5 * (int64_t)320) + ((int64_t)4 * v14)));
        float v20 = r11_ptr[0];
        if ((((v17 >> ((uint)(v15 & 31))) & (uint)1) != (uint)0) && ((v19).x > v20)) {
          r11_ptr[0] = (v19).x;
          r12_ptr[0] = v15;
        }
        float v21 = r11_ptr[0];
        if ((((v17 >> ((uint)((v15 & 31) + 1))) & (uint)1) != (uint)0) && ((v19).y > v21)) {
          r11_ptr[0] = (v19).y;
          r12_ptr[0] = (v15 + 1);
        }
        float v22 = r11_ptr[0];
        if ((((v17 >> ((uint)((v15 & 31) + 2))) & (uint)1) != (uint)0) && ((v19).z > v22)) {
          r11_ptr[0] = (v19).z;
          r12_ptr[0] = (v15 + 2);
        }
        float v23 = r11_ptr[0];
        if ((((v17 >> ((uint)((v15 & 31) + 3))) & (uint)1) != (uint)0) && ((v19).w > v23)) {
          r11_ptr[0] = (v19).w;
          r12_ptr[0] = (v15 + 3);
        }
      }
    }
    float v24 = r11_ptr[0];
    float v25 = r11_ptr[0];
    float v27 = v25;
    float v28 = __shfl_xor_sync((uint)4294967295, v27, 16);
    float v29 = max(v27, v28);
    float v30 = __shfl_xor_sync((uint)4294967295, v29, 8);
    float v31 = max(v29, v30);
    float v32 = __shfl_xor_sync((uint)4294967295, v31, 4);
    float v33 = max(v31, v32);
    float v34 = __shfl_xor_sync((uint)4294967295, v33, 2);
    float v35 = max(v33, v34);
    float v36 = __shfl_xor_sync((uint)4294967295, v35, 1);
    float v37 = max(v35, v36);
    if (v8 == (int64_t)0) {
      array26_ptr[v7] = v37;
    }
    __syncthreads();
    float v38 = array26_ptr[(v8 % (int64_t)16)];
    float v39 = v38;
    float v40 = __shfl_xor_sync((uint)4294967295, v39, 8);
    float v41 = max(v39, v40);
    float v42 = __shfl_xor_sync((uint)4294967295, v41, 4);
    float v43 = max(v41, v42);
    float v44 = __shfl_xor_sync((uint)4294967295, v43, 2);
    float v45 = max(v43, v44);
    float v46 = __shfl_xor_sync((uint)4294967295, v45, 1);
    float v47 = max(v45, v46);
    int v48 = r12_ptr[0];
    int v50 = ((v24 == v47) ? v48 : 320);
    int v51 = __shfl_xor_sync((uint)4294967295, v50, 16);
    int v52 = min(v50, v51);
    int v53 = __shfl_xor_sync((uint)4294967295, v52, 8);
    int v54 = min(v52, v53);
    int v55 = __shfl_xor_sync((uint)4294967295, v54, 4);
    int v56 = min(v54, v55);
    int v57 = __shfl_xor_sync((uint)4294967295, v56, 2);
    int v58 = min(v56, v57);
    int v59 = __shfl_xor_sync((uint)4294967295, v58, 1);
    int v60 = min(v58, v59);
    if (v8 == (int64_t)0) {
      array49_ptr[v7] = v60;
    }
    __syncthreads();
    int v61 = array49_ptr[(v8 % (int64_t)16)];
    int v62 = v61;
    int v63 = __shfl_xor_sync((uint)4294967295, v62, 8);
    int v64 = min(v62, v63);
    int v65 = __shfl_xor_sync((uint)4294967295, v64, 4);
    int v66 = min(v64, v65);
    int v67 = __shfl_xor_sync((uint)4294967295, v66, 2);
    int v68 = min(v66, v67);
    int v69 = __shfl_xor_sync((uint)4294967295, v68, 1);
    int v70 = min(v68, v69);
    if (v6 == (int64_t)0) {
      choices[v5] = v70;
    }
  }
}

extern "C" __global__ void __launch_bounds__(128) loadkv_24(int* __restrict__ rows, int* __restrict__ sources, uchar* __restrict__ cache, float* __restrict__ qkv) {
  alignas(64) float r12_ptr[1];
  int v2 = rows[(int64_t)0];
  int64_t v3 = ((int64_t)v2);
  int64_t v4 = ((int64_t)((int)blockIdx.x));
  int64_t v5 = ((int64_t)((int)blockIdx.y));
  int64_t v6 = ((int64_t)((int)threadIdx.x));
  int64_t v7 = (v6 / (int64_t)32);
  int64_t v8 = (v6 % (int64_t)32);
  int64_t v9 = (v8 / (int64_t)4);
  int64_t v10 = (v8 % (int64_t)4);
  int64_t v11 = ((v4 * (int64_t)128) + v6);
  if ((v5 < v3) && (v11 < (int64_t)128)) {
    r12_ptr[0] = 0x0p+0f/*0.000000e+00*/;
    if ((v11 / (int64_t)16) >= (int64_t)4) {
      int v14 = sources[v5];
      uchar v16 = cache[((((((int64_t)v14) / (int64_t)16) * (int64_t)1280) + ((((v11 / (int64_t)16) - (int64_t)4) % (int64_t)2) * (int64_t)640)) + ((((v11 % (int64_t)16) / (int64_t)16) * (int64_t)256) + (((((v11 / (int64_t)16) - (int64_t)4) / (int64_t)2) > (int64_t)0) ? ((int64_t)256 + ((((((((v11 % (int64_t)16) % (int64_t)16) & (int64_t)7) * (int64_t)4) + (((((int64_t)v14) % (int64_t)16) & (int64_t)7) >> (int64_t)1)) * (int64_t)8) + ((((v11 % (int64_t)16) % (int64_t)16) >> (int64_t)3) * (int64_t)4)) + ((((((int64_t)v14) % (int64_t)16) & (int64_t)1) * (int64_t)2) + ((((int64_t)v14) % (int64_t)16) >> (int64_t)3)))) : (((((((((int64_t)v14) % (int64_t)16) & (int64_t)7) * (int64_t)4) + ((((v11 % (int64_t)16) % (int64_t)16) & (int64_t)7) >> (int64_t)1)) * (int64_t)8) + (((((int64_t)v14) % (int64_t)16) >> (int64_t)3) * (int64_t)4)) + (((((v11 % (int64_t)16) % (int64_t)16) & (int64_t)1) * (int64_t)2) + (((v11 % (int64_t)16) % (int64_t)16) >> (int64_t)3))))))];
      float v18 = ((float*)cache)[(((((((int64_t)v14) / (int64_t)16) * (int64_t)320) + ((((v11 / (int64_t)16) - (int64_t)4) % (int64_t)2) * (int64_t)160)) + (int64_t)128) + (((((v11 / (int64_t)16) - (int64_t)4) / (int64_t)2) * (int64_t)16) + (((int64_t)v14) % (int64_t)16)))];
      r12_ptr[0] = ((((float)v16) - 0x1p+7f/*1.280000e+02*/) * v18);
    }
    float v19 = r12_ptr[0];
    qkv[((v5 * (int64_t)128) + v11)] = v19;
  }
}

