"""Leaf-wise growth of one gradient tree after another, from binned columns."""

cimport cython
from libc.math cimport INFINITY, NAN, ceil, fabs, frexp, ldexp
from libc.stdint cimport int8_t, int64_t, uint8_t, uint64_t
from libc.string cimport memcpy, memset

from tree_shared cimport CATEGORICAL, MISSING_LEFT, address, random_fraction

import numpy as np

include "team.pxi"
include "boosting_types.pxi"
include "boosting_histograms.pxi"
include "boosting_cuts.pxi"
include "boosting_growth.pxi"
include "boosting_grower.pxi"
