"""Compiled kernels on disk: one immutable file each, named for everything that shaped it.

Numba's own cache goes stale when a callee in another file changes, and its index files race.
Here there is no index, a file appears by an atomic rename, and a folder that cannot be written
only costs compile time.
"""

import hashlib
import os
import pickle
import re
import sys
import uuid
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np
from numba.core import caching, compiler, config, serialize
from platformdirs import user_cache_path

_PACKAGE = Path(__file__).parents[1]
_IMPORTED_MODULE = re.compile(rb"^from fastml\.((?:_kernels|_runtime)[\w.]*) import", re.MULTILINE)


def cache_folder() -> Path:
    return Path(os.environ.get("FASTML_CACHE_DIR") or user_cache_path("fastml"))


@cache
def _source_digest(path: Path) -> bytes:
    """A hash of a module and, recursively, of the compilable modules that it imports from."""
    source = path.read_bytes()
    digest = hashlib.sha256(source)
    for name in _IMPORTED_MODULE.findall(source):
        imported = _PACKAGE.joinpath(*name.decode().split("."))
        files = sorted(imported.glob("*.py")) or [imported.with_suffix(".py")]
        for file in files:
            if file != path:
                digest.update(_source_digest(file))
    return digest.digest()


class KernelCache(caching.NullCache):
    def __init__(self, function: Callable[..., Any]) -> None:
        self._name = f"{function.__module__}.{function.__name__}"
        # Hashed at import: a later upgrade must not file this code under the new sources.
        self._sources = _source_digest(Path(function.__code__.co_filename))

    def _path(self, signature: Any, codegen: Any) -> Path:
        versions = sys.version, numba.__version__, llvmlite.__version__, np.__version__
        settings = config.BOUNDSCHECK, config.OPT, config.DEBUGINFO_DEFAULT
        key = repr((self._sources, str(signature), codegen.magic_tuple(), versions, settings))
        return cache_folder() / f"{self._name}-{hashlib.sha256(key.encode()).hexdigest()[:32]}"

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            payload = pickle.loads(self._path(sig, target_context.codegen()).read_bytes())
        except (OSError, EOFError, pickle.UnpicklingError):
            return None
        return compiler.CompileResult._rebuild(target_context, *payload)

    def save_overload(self, sig: Any, cres: Any) -> None:
        if cres.library.has_dynamic_globals:
            raise TypeError(f"{self._name} holds an address of this process; pass it as an array.")
        path = self._path(sig, cres.codegen)
        draft = path.with_name(f"draft-{uuid.uuid4().hex}")
        with suppress(OSError):
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            try:
                draft.write_bytes(serialize.dumps(cres._reduce()))
                draft.replace(path)
            finally:
                draft.unlink(missing_ok=True)
