"""Exact tree growth. The parts make one module, so that the compiler inlines across them."""

cimport cython
from libc.limits cimport INT_MAX
from libc.math cimport INFINITY, NAN, fabs, log1p, log2
from libc.stdint cimport int8_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t
from libc.stdlib cimport free, malloc, qsort
from libc.string cimport memcpy, memmove, memset

from tree_shared cimport CATEGORICAL, LINK, MISSING_LEFT, address, random_bits, random_fraction

import numpy as np

include "growth_types.pxi"
include "growth_columns.pxi"
include "growth_impurity.pxi"
include "growth_gains.pxi"
include "growth_medians.pxi"
include "growth_tally.pxi"
include "growth_cuts.pxi"
include "growth_categories.pxi"
include "growth_features.pxi"
include "growth_partition.pxi"
include "growth_export.pxi"
include "growth_classes.pxi"
include "growth_screen.pxi"
