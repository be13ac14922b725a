"""Deciding each column's role, and which columns are a study's features."""

import shlex
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from fnmatch import fnmatchcase

import numpy as np
import pandas as pd

from nipype_adsig.core.columns import Column, Columns, Role
from nipype_adsig.core.target import TASKS, Target, course_task
from nipype_adsig.errors import InputError
from nipype_adsig.settings import Settings
from nipype_adsig.tables.cells import number, plain_numbers
from nipype_adsig.tables.cleaning import listed
from nipype_adsig.tables.columns.giveaways import giveaways
from nipype_adsig.tables.columns.measure_names import grows_with_head
from nipype_adsig.tables.columns.possible_values import two_units
from nipype_adsig.tables.columns.reading import SOURCE
from nipype_adsig.tables.columns.recoding import SOME_LEVELS, filled_by_class, holds_diagnoses, recodes_label
from nipype_adsig.tables.columns.roles import USUAL_NAMES, columns_with, role_of, same_column
from nipype_adsig.tables.columns.row_names import names_rows, numbers_rows
from nipype_adsig.tables.io import column_key, columns_by_key, matching_columns, named_column
from nipype_adsig.tables.people.visits import Visit

FEWEST_IN_CLASS = 3
NO_FEATURE = "No feature"
NAMED, MATCHED, MEASURE = "named in --columns", "matched by --columns", "a table's features are its brain measures"
SCALES = "volumes mean little without the size of the head"
NOT_ASKED, NOT_CHOSEN = "used only if --columns asks for it", "not among --columns"
HINDSIGHT, RECODES = "may tell what came after baseline", "merely recodes the label"
LOPSIDED = "filled in far more often for some classes or outcomes than for others"
NO_MEASURE = "names or numbers the rows, and measures nothing"
# The roles that no pattern takes, with what they are for.
_OTHER_USES = {
    Role.ID: "names a person, scan or row",
    Role.VISIT: "names the visit",
    Role.TIME: "says when",
    Role.LABEL: "says what is to be predicted, or a diagnosis",
    Role.SITE: "says where the data come from",
    Role.PROTOCOL: "says how the data were made",
    Role.FAMILY: "says who is related",
}
_DEMOGRAPHICS = (Role.AGE, Role.SEX, Role.EDUCATION)
_QUIET = {*_OTHER_USES.values(), NOT_CHOSEN}


def class_codes(visits: Sequence[Visit], settings: Settings, tasks: Sequence[str] = ()) -> list[np.ndarray]:
    """For each task that the visits allow, their classes, or -1. An outcome is cut at its median."""
    if settings.outcome:
        values = np.array([visit.outcome for visit in visits], float)
        codes = [np.where(np.isnan(values), -1, values > np.nanmedian(values))] if len(visits) else []
    else:
        course = course_task(settings.conversion, settings.time_to_event)
        targets = [
            Target(task, settings.target_kind) for task in tasks or ([course] if course else settings.task or TASKS)
        ]
        codes = [target.encode(visit.diagnosis for visit in visits) for target in targets]
    sizes = [np.unique(y[y >= 0], return_counts=True)[1] for y in codes]
    return [y for y, own in zip(codes, sizes, strict=True) if len(own) > 1 and own.min() >= FEWEST_IN_CLASS]


def lopsided_columns(table: pd.DataFrame, codes: Sequence[np.ndarray]) -> list[str]:
    """The columns whose blanks alone would tell the classes apart."""
    filled = table.notna().to_numpy()
    found = np.zeros(table.shape[1], bool)
    for y in codes:
        found |= filled_by_class(filled[y >= 0], y[y >= 0])
    return table.columns[found].tolist()


def recoding_columns(table: pd.DataFrame, codes: Sequence[np.ndarray]) -> list[str]:
    """The columns that say the diagnosis in other words."""
    cells = zip(table.columns, table.to_numpy(object).T.tolist(), strict=True)
    coarse = [name for name, own in cells if len({cell for cell in own if cell == cell} - {None}) <= SOME_LEVELS]
    return [
        name
        for name in coarse
        if holds_diagnoses(table[name]) or any(recodes_label(table[name][y >= 0], y[y >= 0]) for y in codes)
    ]


def _is_pattern(text: str, names: Sequence[str]) -> bool:
    return bool(set(text) & set("*?")) and text not in names


def _matches(pattern: str, names: Sequence[str], source: str, option: str) -> list[str]:
    """Brackets are common in names, so only ``*`` and ``?`` are special."""
    plain = pattern.casefold().replace("[", "[[]")
    if found := [name for name in names if fnmatchcase(name.casefold(), plain)]:
        return found
    raise InputError(f"{source} has no column that matches {pattern!r} ({option}); it has: {listed(names)}")


class Choice:
    """The columns that the options ask for, and then those of them that a study can trust.

    ``visits`` are all the rows, ``names`` the columns, and ``known`` the roles that reading the table has settled. With
    ``by_default``, brain measures are the features where ``--columns`` is not given.
    """

    def __init__(
        self,
        visits: Sequence[Visit],
        names: Sequence[str],
        known: Mapping[str, Role],
        settings: Settings,
        source: str,
        by_default: bool,
    ) -> None:
        self.settings = settings
        self.source = source
        self.names = list(names)
        self.visits = visits
        self.roles = {name: self._role(name) for name in names} | self._roles_by_option() | dict(known)
        self.unused: dict[str, str] = {}
        self.asked = self._named() if settings.columns else self._brain_measures() if by_default else {}
        for name in self._dropped():
            self.asked.pop(name, None)
            self.unused[name] = "named in --drop-columns"
        for name in [name for name, why in self.asked.items() if why != NAMED]:
            if why := self._no_feature(name):
                del self.asked[name]
                self.unused[name] = why
        self._refuse_row_numbers()
        self._refuse_two_units()

    def _cells(self, name: str) -> list[str | None]:
        return [visit.cells.get(name) for visit in self.visits]

    def _role(self, name: str) -> Role:
        role = role_of(name)
        if role == Role.BRAIN_MEASURE:
            texts = (text for visit in self.visits if (text := visit.cells.get(name)))
            first = next(texts, "0")
            if number(first.rstrip("%")) is None and all(number(text.rstrip("%")) is None for text in texts):
                return Role.UNKNOWN  # Words, such as a radiologist's.
        if role == Role.FAMILY and len(set(self._cells(name)) - {None}) <= 2:
            return Role.UNKNOWN  # Yes or no, as of a family history.
        if column_key(name) == "contrast" and len(set(self._cells(name))) > SOME_LEVELS:
            return Role.UNKNOWN  # A measure of texture, and no agent.
        return role

    def _roles_by_option(self) -> dict[str, Role]:
        settings = self.settings
        options = [
            (settings.harmonize_column, Role.SITE),
            (settings.site_column, Role.SITE),
            (settings.family_column, Role.FAMILY),
        ]
        roles = {name: role for given, role in options if given for name in matching_columns(self.names, [given])}
        outcomes = [name for name in self.names if settings.outcome and same_column(name, settings.outcome)]
        return roles | dict.fromkeys(outcomes, Role.LABEL)

    def _named(self) -> dict[str, str]:
        asked = dict[str, str]()
        present = set(self.names)
        for text in self.settings.columns:
            if text in present:
                asked[text] = NAMED
            elif _is_pattern(text, self.names):
                for name in _matches(text, self.names, self.source, "--columns"):
                    asked.setdefault(name, MATCHED)
            else:
                usual = matching_columns(self.names, [text, *USUAL_NAMES.get(text.casefold(), ())])
                asked[usual[0] if usual else named_column(self.names, text, self.source, "--columns")] = NAMED
        return asked

    def _brain_measures(self) -> dict[str, str]:
        measures = [name for name in self.names if self.roles[name] == Role.BRAIN_MEASURE]
        keys = columns_by_key(measures)
        for name in measures:  # ADNI repeats each measure's first value on every row.
            if (key := column_key(name)).endswith("bl") and key.removesuffix("bl") in keys:
                self.unused[name] = "repeats another column's value at entry"
        asked = {name: MEASURE for name in measures if name not in self.unused}
        heads = [name for name in columns_with(self.names, Role.HEAD_SIZE) if any(self._cells(name))]
        if heads and any(map(grows_with_head, asked)):
            asked[heads[0]] = SCALES
        return {name: asked[name] for name in self.names if name in asked}

    def _dropped(self) -> Iterator[str]:
        for text in self.settings.drop_columns:
            if _is_pattern(text, self.names):
                yield from _matches(text, self.names, self.source, "--drop-columns")
            else:
                yield named_column(self.names, text, self.source, "--drop-columns")

    def _numbers_rows(self, name: str) -> bool:
        if self.roles[name] not in (Role.UNKNOWN, Role.ID):
            return False
        return numbers_rows(name, self._cells(name), [visit.participant_id for visit in self.visits])

    def _no_feature(self, name: str) -> str | None:
        """Why a column that was not named is none, whoever is studied."""
        role = self.roles[name]
        key = column_key(name)
        if role in _OTHER_USES:
            return _OTHER_USES[role]
        if key in map(column_key, self.settings.covariates):
            return "a covariate"
        if key == column_key((self.settings.test_column or "").partition("=")[0]):
            return "marks the external test set"
        if role == Role.UNKNOWN and (names_rows(name, self._cells(name)) or self._numbers_rows(name)):
            return NO_MEASURE
        return None

    def _refuse_row_numbers(self) -> None:
        for name in [name for name, why in self.asked.items() if why == NAMED]:
            if self._numbers_rows(name) and not names_rows(name, self._cells(name)):
                raise InputError(
                    f"{self.source}, column {name!r} only numbers the rows, and their order may give the diagnosis "
                    "away: leave it out of --columns"
                )

    def _refuse_two_units(self) -> None:
        heads = columns_with(self.names, Role.HEAD_SIZE)[:1]  # Norms read it, be it a feature or not.
        for name in [*self.asked, *(name for name in heads if name not in self.unused)]:
            texts = list(filter(None, self._cells(name)))
            if units := two_units(
                name, np.array(plain_numbers(texts) or [number(text) or np.nan for text in texts], float)
            ):
                raise InputError(
                    f"{self.source}, column {name!r} seems to be in two units, with values around {units[0]:.4g} and "
                    f"around {units[1]:.4g}: convert one to the other"
                )

    def screen(self, studied: Sequence[Visit]) -> bool:
        """Leave out what would flatter the score, and return whether anything did. A named column is refused later."""
        settings = self.settings
        codes = class_codes(studied, self.settings)
        cells = pd.DataFrame([visit.cells for visit in studied], dtype=object)
        unnamed = [name for name, why in self.asked.items() if why != NAMED]
        found = {name: "empty for the people studied" for name in unnamed if name not in cells}
        table = cells[[name for name in unnamed if name not in found]]
        found |= dict.fromkeys(lopsided_columns(table, codes), LOPSIDED)
        if not settings.outcome:
            found = dict.fromkeys(recoding_columns(table, codes), RECODES) | found
        why = f"restates {settings.outcome}, or is a part of it" if settings.outcome else HINDSIGHT
        found |= dict.fromkeys(giveaways(cells, table.columns.tolist(), settings), why)
        self.unused |= found
        self.asked = {name: why for name, why in self.asked.items() if name not in found}
        if not any(why == MEASURE and grows_with_head(name) for name, why in self.asked.items()):
            self.asked = {name: why for name, why in self.asked.items() if why != SCALES}
        return bool(found)

    def measured(self) -> list[str]:
        """The columns that say something of a person, be they features or not."""
        return [name for name in self.names if name in self.asked or not self._no_feature(name)]

    def has_features(self, visit: Visit) -> bool:
        """Head size counts only where there is no other feature."""
        if all(self.roles[name] == Role.HEAD_SIZE for name in self.asked):
            return any(name in visit.cells for name in self.asked)
        return any(name in visit.cells for name in self.asked if self.roles[name] != Role.HEAD_SIZE)

    def refuse_none(self) -> None:
        if any(why != SCALES for why in self.asked.values()):
            return
        if self.settings.columns or self.unused:
            raise InputError(f"{self.source} has no column left to serve as a feature. {' '.join(self.notes())}")
        others = [name for name, role in self.roles.items() if role in (Role.UNKNOWN, Role.CLINICAL_SCORE)]
        example = f", such as --columns {shlex.join(others[:3])}" if others else ""
        raise InputError(
            f"{self.source} has no column that is known as a brain measure. Name the features with --columns{example}, "
            "or give a pattern: --columns '*' takes all that may be features"
        )

    def _why_not(self, name: str) -> str:
        role = self.roles[name]
        if name in self.unused or role in _OTHER_USES:
            return self.unused.get(name) or _OTHER_USES[role]
        if role in (*_DEMOGRAPHICS, Role.HEAD_SIZE):
            return "describes the people, for corrections, baselines and norms"
        return NOT_CHOSEN if self.settings.columns else NOT_ASKED

    def columns(self) -> Columns:
        entries = [
            Column(name=name, role=role, used=name in self.asked, why=self.asked.get(name) or self._why_not(name))
            for name, role in self.roles.items()
        ]
        return Columns(entries=tuple(entries))

    def notes(self) -> list[str]:
        """On the columns that a user may have expected among the features."""
        by_reason = defaultdict(list)
        for name, role in self.roles.items():
            if name not in self.asked and role not in (*_DEMOGRAPHICS, Role.HEAD_SIZE):
                by_reason[self._why_not(name)].append(name)
        return [f"{NO_FEATURE} ({why}): {listed(names)}." for why, names in by_reason.items() if why not in _QUIET]


def dataset_columns(visits: Sequence[Visit], label: str, settings: Settings) -> tuple[Columns, Settings, list[str]]:
    """The columns of a dataset's tables, the settings with the patterns of ``--columns`` spelt out, and notes."""
    if settings.drop_columns and not settings.columns:
        raise InputError("--drop-columns has no effect here: a dataset's columns are features only with --columns")
    names = list(dict.fromkeys(name for visit in visits for name in visit.cells))
    known = {name: Role.LABEL for name in names if name == label}
    choice = Choice(visits, names, known, settings, SOURCE, by_default=False)
    choice.screen(visits)
    if not settings.drop_columns and not any(_is_pattern(text, names) for text in settings.columns):
        return choice.columns(), settings, []  # Names such as age stay as typed: they serve under any usual spelling.
    choice.refuse_none()
    return choice.columns(), settings.model_copy(update={"columns": list(choice.asked)}), choice.notes()
