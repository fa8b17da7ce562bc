"""The container: an uncompressed zip, so that nothing in it can be larger than the file."""

import errno
import json
import math
import os
import re
import shutil
import uuid
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.lib import format as npy

from fastml._kernels.rows import Array

DOCUMENT = "model.json"
NUMBER_DTYPE = re.compile(r"\|[biu]1|<[iuf][248]|<[mM]8(\[\w+\])?")
_TEXT_DTYPE = re.compile(r"(<U|\|S)[1-9]\d*")
_LONGEST_HEADER = 1024
_CHUNK = 2**22


def is_storable(dtype: np.dtype[Any]) -> bool:
    return bool(NUMBER_DTYPE.fullmatch(dtype.str) or _TEXT_DTYPE.fullmatch(dtype.str))


@contextmanager
def replacing(path: Any) -> Iterator[BinaryIO]:
    """A new file that takes the place of `path` once it is complete and on disk."""
    target = Path(os.path.realpath(path))
    if target.exists() and not target.is_file():
        raise ValueError(f"Cannot save to {path}, which is not a regular file.")
    # A rename would not ask.
    if target.exists() and not (target.stat().st_mode & 0o222 and os.access(target, os.W_OK)):
        raise PermissionError(errno.EACCES, "Cannot save over a read-only file", os.fspath(path))
    draft = target.with_name(f".fastml-{uuid.uuid4().hex}.tmp")
    try:
        with draft.open("xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def write(file: Any, document: Any, arrays: dict[str, Array]) -> None:
    # A bare ZipInfo has a fixed date, so one model always gives the same bytes.
    with zipfile.ZipFile(file, "w") as members:
        members.writestr(zipfile.ZipInfo(DOCUMENT), json.dumps(document, allow_nan=False))
        for name, array in arrays.items():
            with members.open(zipfile.ZipInfo(name), "w", force_zip64=array.nbytes > 2**30) as out:
                npy.write_array(out, array, version=(1, 0), allow_pickle=False)


class Reader(zipfile.ZipFile):
    """Gives out each member once, and allocates for it only what the file really holds."""

    def __init__(self, file: Any) -> None:
        size = file.seek(0, os.SEEK_END)
        try:
            super().__init__(file)
        except zipfile.BadZipFile as error:
            raise ValueError(f"it is cut, damaged or no fastml model file ({error}).") from None
        members = self.infolist()
        if any(member.compress_type != zipfile.ZIP_STORED for member in members):
            raise ValueError("its members are compressed, which the format does not allow.")
        if sum(max(member.file_size, member.compress_size) for member in members) > size:
            raise ValueError("its members claim more bytes than the file has.")
        self._unread = {member.filename: member for member in members}

    def _take(self, name: Any) -> zipfile.ZipInfo:
        if not isinstance(name, str) or name not in self._unread:
            raise ValueError(f"its member {name!r:.80} is missing, or is used twice.")
        return self._unread.pop(name)

    def document(self) -> Any:
        return json.loads(self.read(self._take(DOCUMENT)))

    def array(self, name: Any) -> Array:
        member = self._take(name)
        with self.open(member) as stream:
            if npy.read_magic(stream) != (1, 0):
                raise ValueError(f"{name} is not in version 1.0 of the .npy format.")
            shape, fortran, dtype = npy.read_array_header_1_0(stream, _LONGEST_HEADER)
            if not is_storable(dtype):
                raise ValueError(f"{name} has the dtype {dtype}, which the format does not allow.")
            if math.prod(shape) * dtype.itemsize != member.file_size - stream.tell():
                raise ValueError(f"{name} does not hold the {shape} values that it announces.")
            array = np.empty(shape, dtype, "F" if fortran else "C")
            raw = array.reshape(-1, order="A").view(np.uint8)
            for start in range(0, len(raw), _CHUNK):
                chunk = raw[start : start + _CHUNK]
                if stream.readinto(chunk.data) != len(chunk):  # type: ignore[attr-defined]
                    raise ValueError(f"{name} is cut short.")
        if dtype.kind == "U" and raw.view(np.uint32).max(initial=0) > 0x10FFFF:
            raise ValueError(f"{name} holds text that is not Unicode.")
        return array
