"""Write docs/api/ from the docstrings: ``make reference``."""

import importlib
import inspect
import pkgutil
import re
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

from numpydoc.docscrape import NumpyDocString

import fastml

FOLDER = Path(__file__).parent / "api"
LISTS = ("Parameters", "Attributes", "Returns", "Raises")


def modules() -> list[ModuleType]:
    """Those that users import from: no part of the name is private, and they export something."""
    names = [found.name for found in pkgutil.walk_packages(fastml.__path__, "fastml.")]
    public = [importlib.import_module(name) for name in sorted(names) if "._" not in name]
    return [module for module in (fastml, *public) if getattr(module, "__all__", None)]


def is_ours(member: Any) -> bool:
    return getattr(member, "__module__", "").startswith("fastml")


def members(module: ModuleType) -> dict[str, Any]:
    return {name: found for name in module.__all__ if callable(found := getattr(module, name))}


def methods(cls: type) -> dict[str, Any]:
    found = inspect.getmembers(cls, inspect.isfunction)
    return {name: method for name, method in found if name[0] != "_" and is_ours(method)}


def call_form(name: str, function: Any) -> str:
    """The signature without its annotations, which say less than the docstring does."""
    signature = inspect.signature(function)
    kept = [
        p.replace(annotation=p.empty) for p in signature.parameters.values() if p.name != "self"
    ]
    return name + " ".join(str(inspect.Signature(kept)).split())


def _prose(lines: list[str]) -> str:
    # Outside code, Markdown would read these as emphasis or tags.
    parts = re.split(r"(`+[^`]+`+)", "\n".join(lines))
    parts[::2] = [re.sub(r"([*<]|\b_|_\b)", r"\\\1", part) for part in parts[::2]]
    return "".join(parts).replace("``", "`")


def _described(member: Any) -> Iterator[str]:
    parsed = NumpyDocString(inspect.getdoc(member) or "")
    yield from map(_prose, (parsed["Summary"], parsed["Extended Summary"]))
    for section in LISTS:
        items = [
            "- "
            + f"`{item.name}` " * bool(item.name)
            + f"({_prose([item.type])}) " * bool(item.type)
            + _prose(item.desc).replace("\n", " ")
            for item in parsed[section]
        ]
        if items:
            yield f"**{section}**\n\n" + "\n".join(map(str.rstrip, items))
    yield _prose(parsed["Notes"])
    if parsed["Examples"]:
        yield "\n".join(["```pycon", *parsed["Examples"], "```"])


def _entry(name: str, member: Any) -> Iterator[str]:
    yield f"## {name}\n\n`{call_form(name, member)}`"
    yield from _described(member)
    if inspect.isclass(member):
        for method_name, method in methods(member).items():
            yield f"#### `{call_form(method_name, method)}`"
            yield from _described(method)


def _page(module: ModuleType) -> Iterator[str]:
    ours = {name: member for name, member in members(module).items() if is_ours(member)}
    yield f"# {module.__name__}"
    yield from _described(module)
    yield " · ".join(f"[{name}](#{name.lower()})" for name in ours)
    if borrowed := [f"`{name}`" for name in members(module) if name not in ours]:
        yield f"These are scikit-learn's own, offered here too: {', '.join(borrowed)}."
    for name, member in ours.items():
        yield from _entry(name, member)


def pages() -> dict[str, str]:
    """The text of each file, by name."""
    index = [
        "# API reference",
        "`make reference` writes these pages from the docstrings. Estimators also have what"
        " scikit-learn's base classes give them, such as `get_params` and `set_output`.",
        "| Module | Holds |\n| --- | --- |\n"
        + "\n".join(
            f"| [`{module.__name__}`]({module.__name__}.md) | {module.__doc__.splitlines()[0]} |"
            for module in modules()
        ),
    ]
    texts = {"README": index} | {module.__name__: _page(module) for module in modules()}
    return {f"{name}.md": "\n\n".join(filter(None, text)) + "\n" for name, text in texts.items()}


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    for stale in FOLDER.glob("*.md"):
        stale.unlink()
    for file_name, text in pages().items():
        (FOLDER / file_name).write_text(text, encoding="utf-8")
