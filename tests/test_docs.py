"""The manual says what is true of the code."""

import inspect
import re

import pytest
from numpydoc.docscrape import NumpyDocString

from benchmarks.sweep.case import groups
from docs import build_reference as reference
from fastml._catalogue import public_estimators


def test_the_api_reference_is_current():
    written = {page.name: page.read_text("utf-8") for page in reference.FOLDER.glob("*.md")}
    assert written == reference.pages(), "run `make reference`"


@pytest.mark.parametrize("module", reference.modules(), ids=lambda module: module.__name__)
def test_everything_public_has_a_docstring(module):
    named = {k: v for k, v in reference.members(module).items() if reference.is_ours(v)}
    for name, cls in list(named.items()):
        if inspect.isclass(cls):
            named |= {f"{name}.{key}": method for key, method in reference.methods(cls).items()}
    assert [name for name, member in named.items() if not inspect.getdoc(member)] == []


def documented_parameters(cls, seen=()):
    """Its own, and those of the estimators to which it refers for the rest."""
    text = inspect.getdoc(cls)
    listed = NumpyDocString(text)["Parameters"]
    names = {name for item in listed for name in re.findall(r"\w+", item.name or item.type)}
    assert names <= set(inspect.signature(cls).parameters)
    for other in public_estimators().values():
        if other not in (cls, *seen) and re.search(rf"[`.]{other.__name__}`", text):
            names |= documented_parameters(other, (cls, *seen))
    return names


@pytest.mark.parametrize("path", public_estimators())
def test_an_estimator_documents_its_parameters(path):
    cls = public_estimators()[path]
    assert set(inspect.signature(cls).parameters) <= documented_parameters(cls)


def test_the_sweep_covers_every_estimator():
    swept = {case.name for cases in groups().values() for case in cases}
    assert {path.split(".")[-1] for path in public_estimators()} <= swept


def test_links_lead_somewhere(pytestconfig):
    root = pytestconfig.rootpath
    broken = [
        f"{page.relative_to(root)}: {target}"
        for page in (*root.glob("*.md"), *root.glob("docs/**/*.md"))
        for target in re.findall(r"\]\((?!http|#)([^)#\s]+)", page.read_text("utf-8"))
        if not (page.parent / target).exists()
    ]
    assert broken == []
