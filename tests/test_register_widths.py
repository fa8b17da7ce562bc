"""The vector layer and k-means at the register widths that this processor does not have."""

import os
import subprocess
import sys

import pytest

from fastml._runtime.vector import REGISTER_BITS

# LLVM splits or pads vectors to fit the real registers, so any width runs on any processor.
SCRIPT = """
import sys, pytest
from fastml._runtime import vector
vector.REGISTER_BITS = int(sys.argv[1])
sys.exit(pytest.main(["-q", "-p", "no:cacheprovider", *sys.argv[2:]]))
"""
TESTS = [
    "tests/test_simd.py",
    "tests/test_kmeans.py::test_bounds_never_change_the_result[filtered-float32-90]",
]


@pytest.mark.parametrize("bits", sorted({128, 256, 512} - {REGISTER_BITS}))
def test_other_width(bits, tmp_path, pytestconfig):
    # With no extensions at all, 128 bits are what the processor itself would be given.
    processor = {"NUMBA_CPU_NAME": "generic"} if bits == 128 else {}
    finished = subprocess.run(
        [sys.executable, "-c", SCRIPT, str(bits), *TESTS],
        cwd=pytestconfig.rootpath,
        env=os.environ | processor | {"FASTML_CACHE_DIR": str(tmp_path)},
        capture_output=True,
        text=True,
    )
    assert finished.returncode == 0, finished.stdout + finished.stderr
