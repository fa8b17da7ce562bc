"""Model files: a zip of JSON and arrays, from which only known classes are built."""

import os
from contextlib import nullcontext
from typing import Any, BinaryIO

from sklearn.base import BaseEstimator

from fastml import __version__
from fastml._files import archive
from fastml._files.document import Decoder, Encoder

FORMAT = 1
File = str | os.PathLike[str] | BinaryIO


def save(model: Any, path: File) -> None:
    """Write a model to a file that holds no code, and that every later release opens.

    Parameters
    ----------
    model : estimator
        Any fastml estimator, fitted or not, or a scikit-learn `Pipeline` or search of them.
    path : path or binary file
        A path is replaced in one step, so a save that fails leaves the old file whole.

    Raises
    ------
    TypeError
        If the model holds something that cannot be stored, such as a callable kernel.
    ValueError
        If its attributes disagree, so that `load` would refuse the file.

    Examples
    --------
    >>> import io, fastml
    >>> from fastml.tree import DecisionTreeClassifier
    >>> file = io.BytesIO()
    >>> fastml.save(DecisionTreeClassifier().fit([[0.0], [1.0]], ["no", "yes"]), file)
    >>> fastml.load(file).predict([[0.9]]).tolist()
    ['yes']
    """
    if not isinstance(model, BaseEstimator):
        raise TypeError(f"save(model, path) needs an estimator first, got {type(model).__name__}.")
    encoder = Encoder()
    try:
        encoded = encoder.encode(model, type(model).__name__)
    except RecursionError:
        raise ValueError(f"Cannot save {type(model).__name__}: it contains itself.") from None
    document = {"format": FORMAT, "written_by": f"fastml {__version__}", "model": encoded}
    named = isinstance(path, str | os.PathLike)
    with archive.replacing(path) if named else nullcontext(path) as file:
        archive.write(file, document, encoder.arrays)


def _read(file: Any) -> Any:
    with archive.Reader(file) as reader:
        document = reader.document()
        version = document.get("format") if isinstance(document, dict) else None
        if type(version) is not int or version < 1:
            raise ValueError(f"{archive.DOCUMENT} states no format version.")
        if version > FORMAT:
            raise ValueError(
                f"it has format {version}, and fastml {__version__} reads up to format {FORMAT}. "
                "Upgrade fastml."
            )
        model = Decoder(reader.array).decode(document["model"])
    if not isinstance(model, BaseEstimator):
        raise ValueError("it holds no estimator.")
    return model


def load(path: File) -> Any:
    """Read a model that `save` wrote. No code from the file is run.

    Parameters
    ----------
    path : path or seekable binary file

    Raises
    ------
    ValueError
        If the file is cut, damaged or from a later format, or if its arrays disagree in shape or
        point out of range. Whatever the file claims, loading allocates at most 100 times its
        size, plus 50 MB.
    """
    name = os.fspath(path) if isinstance(path, str | os.PathLike) else None
    if name is None and not hasattr(path, "read"):
        raise TypeError(f"path must be a path or a binary file, got {type(path).__name__}.")
    with nullcontext(path) if name is None else open(name, "rb") as file:
        try:
            return _read(file)
        except MemoryError:
            raise
        except Exception as error:  # zipfile, json and NumPy each fail in many ways on damage
            cause = error if type(error) is ValueError else f"it is damaged ({error!r})."
            raise ValueError(f"Cannot load {name or 'the model file'}: {cause}") from error
