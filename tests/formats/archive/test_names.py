from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from napari_lymphoma.formats.archive.names import CaseFinder, stain_in
from napari_lymphoma.formats.archive.spellings import likely_twins, merged_spellings


def found(cases, path):
    return [each.case for each in CaseFinder(cases).find(path) if each.is_sure]


@pytest.mark.parametrize(
    "path",
    [
        "H24_0173 A1 HE",
        "h24-0173",
        "H240173_HE",
        "H24 173",
        "2024/H24.0173/HE",
        "scan_H24-0173A",
        "Ｈ24–0173",
    ],
)
def test_a_case_is_found_however_it_is_punctuated(path):
    assert found(["H24-0173", "H24-01730", "H24-0174"], path) == ["H24-0173"]


@pytest.mark.parametrize("path", ["H24-01730", "H24-10173", "H124-0173", "SH24-0173", "H240-173", "H24/01"])
def test_another_number_is_not_that_case(path):
    assert found(["H24-0173"], path) == []


@given(st.integers(1, 9999), st.integers(0, 9), st.sampled_from("-_ ."), st.sampled_from(["", " A1", "_HE"]))
def test_of_two_cases_that_start_alike_each_gets_its_own_slide(number, digit, gap, block):
    cases = [f"H24-{number:04}", f"H24-{number:04}{digit}"]
    for case in cases:
        assert found(cases, case.replace("-", gap) + block) == [case]


def test_a_short_number_is_not_taken_from_a_block_or_a_level():
    assert found(["1", "2", "12"], "case 12 level 2") == found(["1", "12"], "12/A1") == ["12"]


def test_the_longer_of_two_cases_wins():
    assert found(["H24-0173", "H24-0173-B"], "H24-0173-B HE") == ["H24-0173-B"]


@pytest.mark.parametrize(
    ("path", "stain"),
    [
        ("H24-1 A1 H&E", "H&E"), ("H24-1_cd20", "CD20"), ("Ki-67/H24-1", "KI-67"), ("H24-1 check", ""),
        ("H24-1 Masson", "Masson"), ("CD20/H24-1 HE", "H&E"),
    ],
)  # fmt: skip
def test_the_stain_in_a_name(path, stain):
    assert stain_in(path, CaseFinder(["H24-1"]).find(path), ["Masson"]) == stain


def test_a_case_number_is_not_a_stain():
    assert stain_in("CD-201 A", CaseFinder(["CD-201"]).find("CD-201 A"), []) == ""


def test_only_punctuation_and_letter_case_are_merged_unasked():
    names = ["FL", "FL", "f.l.", "ALCL ALK+", "ALCL, ALK-", "FL?", "FL 1", "FL 2"]
    assert merged_spellings(names) == {name: "FL" if name == "f.l." else name for name in names}


@pytest.mark.parametrize(
    ("commoner", "rarer", "are_twins"),
    [
        ("FL", "Follicular lymphoma", True), ("Follicular lymphoma", "Folicular lymphoma", True),
        ("DLBCL", "Diffuse large B-cell lymphoma", True), ("CLL", "CLL/SLL", True),
        ("DLBCL", "DLBCL, NOS", True),
        ("BL", "Benign lymphadenopathy", False), ("MCL", "Mast cell leukaemia", False),
        ("Typical hyperplasia", "Atypical hyperplasia", False), ("MCL", "Mantle cell", True),
        ("CLL", "Chronic lymphocytic leukemia", True),
        ("MCL", "MZL", False), ("CCRCC", "CHRCC", False), ("FL grade 1", "FL grade 2", False),
        ("ALCL ALK+", "ALCL ALK-", False), ("Hodgkin lymphoma", "Non-Hodgkin lymphoma", False),
    ],
)  # fmt: skip
def test_spellings_that_may_be_one_disease(commoner, rarer, are_twins):
    assert likely_twins(Counter({rarer: 1, commoner: 5})) == ({rarer: commoner} if are_twins else {})
