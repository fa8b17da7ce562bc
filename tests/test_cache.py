"""The kernel cache is never stale, and survives racing workers, damage and no writable folder."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import fastml

CALLEE = """
from fastml._runtime.jit import inline
@inline
def step(x):
    return x + {}
"""
CALLER = """
from fastml._kernels.callee import step
from fastml._runtime.jit import kernel
@kernel
def run(x):
    return step(x)
"""
REPORT = """
from fastml._kernels.caller import run
print(run(1), run(0.5), "compiled" if run.stats.cache_misses else "loaded")
"""


class Project:
    """A copy of the runtime with two small kernels of its own."""

    def __init__(self, root):
        self.root, self.cache = root, root / "cache"
        for floor in ("_runtime", "_ext"):
            shutil.copytree(Path(fastml.__file__).parent / floor, root / "fastml" / floor)
        (root / "fastml/_kernels").mkdir()
        (root / "fastml/__init__.py").touch()
        (root / "fastml/_kernels/caller.py").write_text(CALLER)
        self.set_step(1)

    def set_step(self, step):
        (self.root / "fastml/_kernels/callee.py").write_text(CALLEE.format(step))

    def run(self, workers=1):
        started = [
            subprocess.Popen(
                [sys.executable, "-B", "-c", REPORT],
                cwd=self.root,
                env=os.environ | {"FASTML_CACHE_DIR": str(self.cache)},
                stdout=subprocess.PIPE,
                text=True,
            )
            for _ in range(workers)
        ]
        return [process.communicate()[0].strip() for process in started]


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


def test_editing_a_callee_recompiles_its_caller(project):
    assert project.run() == ["2 1.5 compiled"]
    project.set_step(2)
    assert project.run() == ["3 2.5 compiled"]


def test_cold_workers_race_and_damaged_files_are_replaced(project):
    assert all(line.startswith("2 1.5") for line in project.run(workers=3))
    assert project.run() == ["2 1.5 loaded"]
    files = list(project.cache.iterdir())
    assert len(files) == 2
    files[0].write_bytes(files[0].read_bytes()[:100])
    assert project.run() == ["2 1.5 compiled"]


def test_no_writable_folder(project):
    project.cache.write_text("a file where the folder should be")
    assert project.run() == ["2 1.5 compiled"]


def test_kernels_import_in_the_form_that_the_cache_key_follows():
    package = Path(fastml.__file__).parent
    unfollowed = re.compile(r"^ *import fastml|^ +from fastml", re.MULTILINE)
    sources = [*(package / "_kernels").rglob("*.py"), *(package / "_runtime").glob("*.py")]
    assert [path.name for path in sources if unfollowed.search(path.read_text())] == []


def test_importing_compiles_nothing_and_leaves_numba_as_it_was():
    script = """
import sys, fastml
assert "numba" not in sys.modules
from numba.core import config, event
before = dict(vars(config))
with event.install_recorder("numba:compile") as recorder:
    from fastml._catalogue import public_estimators
    public_estimators()
assert not recorder.buffer and before == vars(config)
"""
    subprocess.run([sys.executable, "-c", script], check=True)
