"""Exact tree growth. The parts make one module, so that the compiler inlines across them."""

from libc.math cimport fabs, log1p, log2
from libc.stdlib cimport qsort

include "tree_engine.pxi"
include "growth_types.pxi"
include "growth_columns.pxi"
include "growth_impurity.pxi"
include "growth_gains.pxi"
include "growth_medians.pxi"
include "growth_tally.pxi"
include "growth_cuts.pxi"
include "growth_categories.pxi"
include "growth_features.pxi"
include "growth_random.pxi"
include "growth_search.pxi"
include "growth_partition.pxi"
include "growth_export.pxi"
include "growth_classes.pxi"
include "growth_screen.pxi"
