// Offsets into global memory have 64 bits, as do all integer arguments of a kernel.

using Index = long long;

__device__ inline Index least(Index a, Index b) { return a < b ? a : b; }
__device__ inline Index most(Index a, Index b) { return a < b ? b : a; }
