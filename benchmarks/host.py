"""The machine that is measured, and the environment of each timed process."""

import os
import re
import subprocess
import sys

# These pin OpenBLAS to an older kernel, which would slow the peers.
BLAS_OVERRIDES = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")


def environment(**extra: str) -> dict[str, str]:
    return {k: v for k, v in os.environ.items() if k not in BLAS_OVERRIDES} | extra


def machine() -> dict[str, str]:
    command = [sys.executable, "-m", "fastml", "info"]
    lines = subprocess.check_output(command, env=environment(), text=True).splitlines()
    facts = dict(re.split(r"\s{2,}", line, maxsplit=1) for line in lines)
    return {name: facts[name] for name in ("processor", "vector bits", "threads", "blas")}
