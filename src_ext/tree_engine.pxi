# What both growers are built on: the exact one in tree_growth.pyx, and boosting.pyx.

cimport cython
from libc.limits cimport INT_MAX
from libc.math cimport INFINITY, NAN
from libc.stdint cimport int8_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t
from libc.stdlib cimport free, malloc
from libc.string cimport memcpy, memmove, memset

from tree_shared cimport (
    CATEGORICAL, LINK, MISSING_LEFT, address, between, in_subset, prefetch, put_in_subset,
    random_bits, random_fraction, real,
)

import numpy as np

include "tree_memory.pxi"
include "tree_partition.pxi"
include "tree_store.pxi"
