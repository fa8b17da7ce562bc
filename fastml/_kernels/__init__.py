"""All Numba code. Kernels check nothing and allocate nothing."""
