"""Taking model files apart and editing them, as a user with a zip tool could."""

import contextlib
import copy
import io
import json
import warnings
import zipfile

import numpy as np
import scipy.sparse as sp

import fastml
from tests.contract.subject import OUTPUTS

SCALARS = [None, 0, -1, 1, 2**31 - 1, 0.5, "text", [], True]


def saved(model):
    file = io.BytesIO()
    fastml.save(model, file)
    return file.getvalue()


def loaded(contents):
    return fastml.load(io.BytesIO(contents))


def unpack(contents):
    """The document, with each array in the place of its entry."""
    with zipfile.ZipFile(io.BytesIO(contents)) as members:

        def with_arrays(node):
            is_array = node.get("type") == "array"
            return np.load(io.BytesIO(members.read(node["member"]))) if is_array else node

        return json.loads(members.read("model.json"), object_hook=with_arrays)


def pack(document):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as members:

        def as_member(array):
            name = f"{len(members.filelist)}.npy"
            with members.open(name, "w") as out:
                np.save(out, array)
            return {"type": "array", "member": name}

        members.writestr("model.json", json.dumps(document, default=as_member))
    return file.getvalue()


def outputs(model, X):
    """The result of every method of prediction that the model has, by name."""
    results = {}
    for name in (name for name in (*OUTPUTS, "kneighbors") if hasattr(model, name)):
        result = getattr(model, name)(X)
        result = result[-1] if isinstance(result, tuple) else result
        results[name] = result.toarray() if sp.issparse(result) else np.asarray(result)
    return results


def places(node, path=()):
    """The path to each value below a node; in a list, only to the last entry."""
    if isinstance(node, dict):
        entries = [entry for entry in node.items() if entry[0] != "type"]
    else:
        entries = [(len(node) - 1, node[-1])] if isinstance(node, list) and node else []
    for key, child in entries:
        yield (*path, key)
        yield from places(child, (*path, key))


def at(node, path):
    for key in path:
        node = node[key]
    return node


def edited(node, path, value):
    """A copy with one value replaced or, for an ellipsis, removed."""
    node = copy.copy(node)
    if len(path) > 1:
        node[path[0]] = edited(node[path[0]], path[1:], value)
    elif value is ...:
        del node[path[0]]
    else:
        node[path[0]] = value
    return node


def resized(array):
    """Shorter and longer along each axis."""
    for axis, length in enumerate(array.shape):
        if length:
            yield array.take(np.arange(length - 1), axis)
            yield array.take(np.arange(length + 1) % length, axis)


def mutations(value, rng):
    yield ...
    yield from (SCALARS[index] for index in rng.choice(len(SCALARS), 3, replace=False))
    if isinstance(value, list):
        yield from (value[:-1], value + value[-1:])
    elif type(value) is int:
        yield from (value - 1, value + 1)
    elif isinstance(value, np.ndarray):
        yield from (*resized(value), value[None], value[:0])
        if value.size and value.dtype.kind in "iuf":
            yield value.astype(np.float32 if value.dtype.kind != "f" else bool)
            whole = value.dtype.kind != "f"
            for cell in (-1, 0, 5, 10**6) if whole else (np.nan, -np.inf, 1e308, -1, 0):
                spoilt = value.astype(np.int64 if whole else np.float64)
                spoilt.flat[rng.integers(value.size)] = cell
                yield spoilt


@contextlib.contextmanager
def refused_or_fine(note):
    """An edit may leave a valid model, but the only way to fail is a ValueError."""
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except ValueError:
        pass
    except Exception as error:
        error.add_note(note)
        raise
