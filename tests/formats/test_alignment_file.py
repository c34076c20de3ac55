import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from made_sections import made_alignment

import napari_lymphoma as nl
from napari_lymphoma.formats.alignment_file import save_alignment

POINTS = np.random.default_rng(0).uniform(-200, 1200, (50, 2))
VERSION_1 = {
    "format_version": 1,
    "aligned": True,
    "matrix": [[2, 0, 100], [0, 2, 0], [0, 0, 1]],
    "reason": "",
    "pairs": [[[0, 0], [100, 0]]],
    "local": {
        "on": "fixed",
        "origin": [0, 0],
        "step": 10,
        "shifts": [[[0, 0], [4, 0]], [[0, 2], [4, 2]]],
        "matched": ["10", "11"],
    },
}


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("alignment") / "pair.json"


@given(seed=st.integers(0, 10_000), is_inverse=st.booleans())
def test_an_alignment_comes_back_exactly(path, seed, is_inverse):
    alignment = made_alignment(seed).inverse() if is_inverse else made_alignment(seed)
    save_alignment(alignment, path)
    loaded = nl.load_alignment(path)
    assert loaded.aligned and np.array_equal(loaded.pairs, alignment.pairs)
    for method in ("forward", "backward", "is_matched"):
        assert np.array_equal(getattr(loaded, method)(POINTS), getattr(alignment, method)(POINTS))


def test_a_failure_comes_back_with_its_reason(path):
    save_alignment(nl.Alignment(False, reason="No match."), path)
    loaded = nl.load_alignment(path)
    assert (loaded.aligned, loaded.reason, loaded.matrix.tolist()) == (False, "No match.", np.eye(3).tolist())


def test_version_1_means_what_the_manual_says(path):
    path.write_text(json.dumps(VERSION_1))
    loaded = nl.load_alignment(path)
    assert loaded.forward([(5, 10), (30, 0)]).tolist() == [[114, 24], [168, 0]]
    assert loaded.is_matched([(9, 1), (1, 9)]).tolist() == [False, True]


def changed(**changes):
    return json.dumps(VERSION_1 | changes)


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        (changed()[:90], "not JSON"),
        ("[]", "no format version"),
        (changed(format_version=2), "newer"),
        (changed(aligned="yes"), "aligned"),
        (changed(matrix=[[1, 0], [0, 1]]), "matrix"),
        (changed(matrix=[[1, 1, 0], [1, 1, 0], [0, 0, 1]]), "inverse"),
        (changed(matrix=[[np.nan, 0, 0], [0, 1, 0], [0, 0, 1]]), "matrix"),
        (changed(local=VERSION_1["local"] | {"matched": ["1", "11"]}), "one grid"),
        (changed(local=VERSION_1["local"] | {"step": 0}), "step"),
        (changed(local=VERSION_1["local"] | {"shifts": [[[20, 0], [0, 0]]] * 2}), "folds"),
    ],
    ids=lambda value: value if len(value) < 20 else "",
)
def test_a_damaged_file_is_named(path, text, problem):
    path.write_text(text)
    with pytest.raises(nl.LymphomaError, match=rf"pair\.json .*{problem}"):
        nl.load_alignment(path)
