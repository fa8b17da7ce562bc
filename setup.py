"""Builds each src_ext/NAME.pyx as fastml._ext.NAME, for any processor of the platform."""

import os
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup

extensions = [
    Extension(f"fastml._ext.{source.stem}", [source.as_posix()], extra_compile_args=["-O3", "-g0"])
    for source in sorted(Path("src_ext").glob("*.pyx"))
]
directives = {
    "language_level": 3,
    "boundscheck": bool(os.environ.get("FASTML_BOUNDSCHECK")),
    "wraparound": False,
    "initializedcheck": False,
    "cdivision": True,
}
setup(
    ext_modules=cythonize(
        extensions, compiler_directives=directives, include_path=["src_ext"], build_dir="build"
    )
)
