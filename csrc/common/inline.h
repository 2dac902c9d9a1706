#pragma once

// Shared code must leave no symbol behind, or the linker could keep its AVX-512 copy for every caller.
#ifdef __CUDACC__
#define FF_INLINE __host__ __device__ __forceinline__
#else
#define FF_INLINE inline __attribute__((always_inline))
#endif
