"""Every public name has a numpydoc docstring, and its examples work.

The examples run in a folder that holds:

- `slide.tif`: 3 x 2 tiles of drawn Follicle at 0.5 µm/px, and `slide.geojson` with one outline on it;
- copies of that slide as `node.svs`, `p1/HE.tif` and `p2/HE.tif`;
- `cases/`: six drawn cases each of Follicle and Paracortex, with a manifest;
- `mine.lymphoma`: a model that was trained on them;
- `ki67.tif`: 64 drawn nuclei, of which 16 are positive;
- `two.tif`, half Follicle and half Paracortex, `two.geojson` with strokes on it, and their `map.lymphoma`.
"""

import doctest
import inspect
import json
import re
import shutil
from functools import cached_property

import pytest
import shapely
from helpers import TWO_STROKES, patchwork, write_strokes, write_tiff
from made_nuclei import ki67

import napari_lymphoma as nl


def section(thing, title):
    """The text under a numpydoc heading; empty if there is none."""
    parts = re.split(r"^(\w[\w ]*)\n-{3,}\n", inspect.cleandoc(thing.__doc__ or ""), flags=re.MULTILINE)
    return dict(zip(parts[1::2], parts[2::2], strict=True)).get(title, "")


def listed(text):
    """The names that a section describes. `x, y : float` is two."""
    entries = re.findall(r"^([*\w][*\w, ]*?)(?: :.*)?$", text, flags=re.MULTILINE)
    return {name.strip(" *") for entry in entries for name in entry.split(",")}


def public_members(cls):
    kinds = (property, cached_property, classmethod, staticmethod)
    return {
        name: getattr(cls, name)
        for name, member in vars(cls).items()
        if not name.startswith("_") and (inspect.isfunction(member) or isinstance(member, kinds))
    }


def check_parameters(function):
    expected = set(inspect.signature(function).parameters) - {"self"}
    assert listed(section(function, "Parameters")) == expected, function


@pytest.mark.parametrize("name", nl.__all__)
def test_a_public_name_is_documented(name):
    thing = getattr(nl, name)
    assert ">>>" in section(thing, "Examples")
    if not inspect.isclass(thing):
        check_parameters(thing)
        assert section(thing, "Returns") or inspect.signature(thing).return_annotation is None
        return
    attributes = {field for field in inspect.get_annotations(thing) if not field.startswith("_")}
    assert attributes <= listed(section(thing, "Parameters")) | listed(section(thing, "Attributes"))
    for member_name, member in public_members(thing).items():
        assert member.__doc__, member_name
        # A single line may do for a simple method. A list of parameters must be true to it.
        if callable(member) and section(member, "Parameters"):
            check_parameters(member)


@pytest.fixture
def example_folder(tmp_path, monkeypatch, cases, drawn_model_file, two, tissue_model_file):
    write_tiff(tmp_path / "slide.tif", patchwork("FFF", "FFF"))
    for copy in (tmp_path / name for name in ("node.svs", "p1/HE.tif", "p2/HE.tif")):
        copy.parent.mkdir(exist_ok=True)
        shutil.copy(tmp_path / "slide.tif", copy)
    outline = {
        "type": "Feature",
        "geometry": shapely.box(0, 0, 448, 224).__geo_interface__,
        "properties": {"classification": {"name": "Follicle"}},
    }
    (tmp_path / "slide.geojson").write_text(json.dumps(outline))
    shutil.copytree(cases, tmp_path / "cases")
    shutil.copy(drawn_model_file, tmp_path / "mine.lymphoma")
    shutil.copy(two, tmp_path)
    write_tiff(tmp_path / "ki67.tif", ki67().pixels)
    shutil.copy(tissue_model_file, tmp_path)
    write_strokes(tmp_path / "two.geojson", TWO_STROKES)
    monkeypatch.chdir(tmp_path)


@pytest.mark.slow
@pytest.mark.usefixtures("example_folder")
@pytest.mark.parametrize("name", nl.__all__)
def test_the_examples_work(name):
    """A class's examples run first, and those of its methods may go on from them."""
    thing = getattr(nl, name)
    members = public_members(thing).values() if inspect.isclass(thing) else ()
    text = "\n\n".join(inspect.cleandoc(each.__doc__ or "") for each in (thing, *members))
    examples = doctest.DocTestParser().get_doctest(text, {}, name, None, None)
    report = []
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    outcome = runner.run(examples, out=report.append)
    assert not outcome.failed, "".join(report)
    assert outcome.attempted
