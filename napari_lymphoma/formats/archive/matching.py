"""Match a spreadsheet's cases to slides, and list all that is left over or in doubt."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path, PurePosixPath

from napari_lymphoma.base.errors import LymphomaError
from napari_lymphoma.base.files import readable
from napari_lymphoma.base.text import counted, some, titled_lists
from napari_lymphoma.formats.archive.case_table import CaseTable, Line
from napari_lymphoma.formats.archive.matches import Corrections, ListedCase, Match
from napari_lymphoma.formats.archive.names import (
    CaseFinder,
    case_key,
    folded,
    is_short,
    stain_in,
    strange_word,
)
from napari_lymphoma.formats.archive.spellings import likely_twins, merged_spellings
from napari_lymphoma.slides.pairing import SlideFiles
from napari_lymphoma.training.stains import HE, stain_key

MOST_DOUBTS_SHOWN = 10
NO_SLIDES = "there are no slides, and no features in .h5 files"
YEAR_FOLDER = re.compile(r"(?:^|/)((?:19|20)\d\d)(?=/)")


def _without_suffix(path: str) -> str:
    return re.sub(r"(\.ome)?\.[a-z][a-z0-9]{1,6}$", "", path, flags=re.IGNORECASE)


def top_folder(slides: Mapping[str, SlideFiles], table: Path) -> Path:
    """What the slides' paths start from."""
    return next((files.slide.parents[path.count("/")] for path, files in slides.items()), table.parent)


class Matching:
    """It opens no file, so it can be made again after each correction."""

    def __init__(
        self, table: CaseTable, slides: Mapping[str, SlideFiles], corrections: Corrections | None = None
    ) -> None:
        self.table, self.slides, self.corrections = table, slides, corrections or Corrections()
        self._guesses = table.guess_columns()
        chosen = {
            role: name for role, name in self.corrections.columns.items() if name in ("", *table.header)
        }
        self.columns = {
            role: names[0] if len(names) == 1 else "" for role, names in self._guesses.items()
        } | chosen
        self._unsettled = [
            role for role, names in self._guesses.items() if len(names) > 1 and role not in chosen
        ]
        self._lines = table.lines(self.columns)
        self._merged = merged_spellings(line.diagnosis for line in self._lines if line.diagnosis)
        self.cases = self._cases()
        self._finder = CaseFinder(case.name for case in self.cases.values())
        self._stains = {line.stain for line in self._lines if line.stain}
        matches = [self._match(path, files) for path, files in slides.items()]
        by_case = defaultdict(list)
        for match in matches:
            by_case[match.case].append(match)
        self.matches = [self._beside_its_siblings(match, by_case[match.case]) for match in matches]

    def corrected(self, corrections: Corrections) -> "Matching":
        return self if corrections == self.corrections else Matching(self.table, self.slides, corrections)

    def case_named(self, name: str) -> ListedCase | None:
        """However it is punctuated, and with or without leading zeros."""
        found = [each.case for each in self._finder.find(name) if each.end - each.start == len(folded(name))]
        return self.cases.get(case_key(found[0] if len(found) == 1 else name))

    def diagnosis_of(self, spelling: str) -> str:
        settled, merged = self.corrections.spellings, self._merged.get(spelling, spelling)
        return settled.get(spelling, settled.get(merged, merged))

    def _cases(self) -> dict[tuple[str, ...], ListedCase]:
        cases: dict[tuple[str, ...], ListedCase] = {}
        for line in (line for line in self._lines if line.case):
            cases.setdefault(case_key(line.case), ListedCase(line.case)).lines.append(line)
        for case in cases.values():
            given = {self.diagnosis_of(line.diagnosis): line for line in case.lines if line.diagnosis}
            if case.name in self.corrections.diagnoses:
                case.diagnosis = self.diagnosis_of(self.corrections.diagnoses[case.name])
            elif len(given) > 1:
                said = some([f"{line.diagnosis} in {line.place}" for line in given.values()])
                case.doubt = f"{case.name} has more than one diagnosis: {said}."
            else:
                case.diagnosis = next(iter(given), "")
        return cases

    @cached_property
    def _lines_by_slide(self) -> dict[str, list[Line]]:
        lines = defaultdict(list)
        for line in (line for line in self._lines if line.slide and line.case):
            lines[folded(line.slide.replace("\\", "/").removeprefix("./"))].append(line)
        return lines

    def _naming(self, path: str) -> Line | None:
        """The row that gives this slide's path or its name, unless other cases' rows give the same."""
        name = PurePosixPath(path).name
        for spelling in (path, name, _without_suffix(name)):
            lines = self._lines_by_slide.get(folded(spelling), [])
            if len({case_key(line.case) for line in lines}) == 1:
                return lines[0]
        return None

    def _match(self, path: str, files: SlideFiles) -> Match:
        bare, line, doubt, suggestion = _without_suffix(path), self._naming(path), "", ""
        found = self._finder.find(bare)
        named = list(dict.fromkeys(self.cases[case_key(each.case)] for each in found))
        # A bare name such as HE.svs or A1.svs may be in every case's folder.
        if (
            line
            and path.count("/")
            and folded(line.slide) != folded(path)
            and named
            and self.cases[case_key(line.case)] not in named
        ):
            line = None
        case = named[0] if len(named) == 1 and found[0].is_sure else None
        if path in self.corrections.cases:
            case, line = self.case_named(self.corrections.cases[path]), None
        elif line:
            case = self.cases[case_key(line.case)]
        elif named and not case:
            choices = " or ".join(f"{each.name} ({each.rows})" for each in named)
            doubt = f"{path} {'could' if len(named) > 1 else 'may'} be {choices}."
            suggestion = named[0].name if len(named) == 1 else ""

        listed = {
            stain_key(each.stain): each.stain
            for each in ([line] if line else case.lines if case else ())
            if each.stain
        }
        in_path = stain_in(bare, found, self._stains)
        stain = self.corrections.stains.get(path) or (line and line.stain) or in_path
        if case and not stain and len(listed) > 1:
            stains = some(list(listed.values()))
            doubt = f"{path} does not name its stain, and {case.name} has {stains} ({case.rows})."
        elif not stain:
            stain = next(iter(listed.values()), "")
        return Match(path, files, case, line, stain, readable(doubt), suggestion, in_path)

    def _beside_its_siblings(self, match: Match, siblings: list[Match]) -> Match:
        """What only the other slides of its case can show."""
        if (case := match.case) is None:
            return match
        years = {year for each in siblings for year in YEAR_FOLDER.findall(each.path)}
        if (
            is_short(case.name)
            and len(years) > 1
            and not (match.line or match.path in self.corrections.cases)
        ):
            doubt = f"{match.path} may be another year's {case.name} ({case.rows})."
            return Match(match.path, match.files, stain=match.stain, doubt=readable(doubt))
        if match.line or match.path in self.corrections.stains or match.stain_in_path:
            return match
        he = next((each.path for each in siblings if each.stain_in_path == HE), None)
        strange = strange_word(_without_suffix(match.path), _without_suffix(he)) if he else ""
        return replace(match, stain=strange) if strange else match

    # What there is to show.

    @cached_property
    def found_cases(self) -> list[ListedCase]:
        """Those that have a slide."""
        return list(dict.fromkeys(match.case for match in self.matches if match.case))

    @property
    def cases_without_slides(self) -> list[ListedCase]:
        found = set(self.found_cases)
        return [case for case in self.cases.values() if case not in found]

    @cached_property
    def spellings(self) -> dict[str, list[Line]]:
        """Each way in which a diagnosis is written for a case that has a slide, and where."""
        lines = defaultdict(list)
        for line in (line for case in self.found_cases for line in case.lines if line.diagnosis):
            lines[line.diagnosis].append(line)
        return dict(lines)

    @cached_property
    def twins(self) -> dict[str, str]:
        """For each unsettled spelling that is probably another diagnosis of the table, that other."""
        counts: Counter[str] = Counter()
        for spelling, lines in self.spellings.items():
            counts[self.diagnosis_of(spelling)] += len(lines)
        del counts[""]
        likely, settled = likely_twins(counts), self.corrections.spellings
        unsettled = (
            each for each in self.spellings if each not in settled and self._merged[each] not in settled
        )
        return {
            each: likely[self.diagnosis_of(each)] for each in unsettled if self.diagnosis_of(each) in likely
        }

    def _column_doubts(self, needed: Sequence[str]) -> list[str]:
        doubts = [
            f"The {role} could be in {' or '.join(map(repr, self._guesses[role]))}."
            for role in self._unsettled
        ]
        for role in (role for role in needed if not self.columns[role] and role not in self._unsettled):
            doubts.append(f"No column is known to hold the {role}. There are: {some(self.table.header, 8)}.")
        return doubts

    def doubts(self, needs_diagnoses: bool = True) -> list[str]:
        """What cannot be decided without the user, each with its rows."""
        if doubts := self._column_doubts(("case", "diagnosis") if needs_diagnoses else ("case",)):
            return doubts
        doubts = [match.doubt for match in self.matches if match.doubt]
        doubts += [case.doubt for case in self.found_cases if case.doubt]
        for spelling, twin in self.twins.items():
            rows = some([line.place for line in self.spellings[spelling]])
            other = next(
                lines[0].place for each, lines in self.spellings.items() if self.diagnosis_of(each) == twin
            )
            doubts.append(f"'{spelling}' ({rows}) may be the same diagnosis as '{twin}' ({other}).")
        return doubts

    def remarks(self) -> list[str]:
        """What a list of the matches would not show."""
        unsited = (case for case in self.found_cases if not case.agreed("site"))
        remarks = titled_lists(
            {
                "Rows with no case": [line.place for line in self._lines if not line.case],
                "Cases whose rows give different sites": [
                    c.name for c in unsited if any(line.site for line in c.lines)
                ],
            }
        )
        headings = (name for name in self.table.header if folded(name) == "site")
        if not self.columns["site"] and any(map(self.table.is_of_the_body, headings)):
            remarks.append("The column Site holds parts of the body, so it is not taken for the laboratory.")
        return remarks

    def notes(self) -> list[str]:
        """What was matched, and what is left out on either side."""
        cases, slides = len(self.found_cases), sum(match.case is not None for match in self.matches)
        columns = ", ".join(name for name in self.columns.values() if name)
        undiagnosed = [case for case in self.found_cases if self.columns["diagnosis"] and not case.diagnosis]
        renamed = {
            each: name for each in self.spellings if (name := self.diagnosis_of(each)) not in ("", each)
        }
        lists = {
            "Cases with no slide": [f"{case.name} ({case.rows})" for case in self.cases_without_slides],
            "Slides with no case in it": [readable(match.path) for match in self.matches if not match.case],
            "Cases with no diagnosis": [f"{case.name} ({case.rows})" for case in undiagnosed],
            "Spellings that were merged": [f"'{one}' into '{other}'" for one, other in renamed.items()],
        }
        matched = (
            f"{self.table.name} ({columns}): matched {counted(cases, 'case')} to {counted(slides, 'slide')}."
        )
        return [matched, *titled_lists(lists), *self.remarks()]

    def check(self, needs_diagnoses: bool = True) -> None:
        """With no one to ask, a doubt is an error."""
        if doubts := self.doubts(needs_diagnoses):
            more = [f"And {len(doubts) - MOST_DOUBTS_SHOWN} more."] * (len(doubts) > MOST_DOUBTS_SHOWN)
            advice = "Mend the spreadsheet or the file names, or settle it in the window: Add an archive."
            if not self.columns["diagnosis"]:
                advice += " --label-column names the column of diagnoses."
            raise LymphomaError(
                "\n".join([f"{self.table.name} is ambiguous:", *doubts[:MOST_DOUBTS_SHOWN], *more, advice])
            )
        if not self.found_cases:
            cases, paths = [case.name for case in self.cases.values()], list(map(readable, self.slides))
            raise LymphomaError(
                f"No case in {self.table.name} ({some(cases) or 'it has none'}) "
                f"is in the name of a slide ({some(paths) or NO_SLIDES})."
            )
