"""Leaf-wise growth of one gradient tree after another, on the tree engine, from binned columns."""

from libc.math cimport ceil, fabs, frexp, ldexp

include "tree_engine.pxi"
include "team.pxi"
include "boosting_types.pxi"
include "boosting_rows.pxi"
include "boosting_shares.pxi"
include "boosting_histograms.pxi"
include "boosting_cuts.pxi"
include "boosting_growth.pxi"
include "boosting_grower.pxi"
