"""Giving each visit its diagnosis, and whatever else the tables say of it."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import date
from pathlib import Path

from nipype_adsig.bids.scans import Scan
from nipype_adsig.bids.visits import list_visits
from nipype_adsig.errors import InputError
from nipype_adsig.settings import Settings
from nipype_adsig.tables.conversion import refuse_fixed_diagnoses
from nipype_adsig.tables.diagnoses import EXCLUDE, find_label_column, is_entry_column, usual_meaning
from nipype_adsig.tables.io import column_key, matching_columns, named_column
from nipype_adsig.tables.labelled import Labelled, NoLabelsError, may_lack_diagnoses
from nipype_adsig.tables.outcomes import give_outcomes
from nipype_adsig.tables.people.clock import Clock
from nipype_adsig.tables.people.ids import People, person_key
from nipype_adsig.tables.people.timepoints import ENTRY_KEYS
from nipype_adsig.tables.people.traits import age_at_entry, person_cells, person_traits
from nipype_adsig.tables.people.visit_ids import split_id
from nipype_adsig.tables.people.visits import Visit, is_after_entry, rows_of_visit
from nipype_adsig.tables.question import check_question, classes_of
from nipype_adsig.tables.sources import Source, own_tables, read_source, sessions_source
from nipype_adsig.tables.time_to_event import label_baselines

Visits = dict[str, list[Visit]]


def _sources(
    root: Path, scans: Sequence[Scan], labels: Path | None, settings: Settings
) -> tuple[list[Source], Source | None]:
    """From the most general table to the most specific; and the sessions files."""
    sources = []
    people = People(scan.participant_id for scan in scans)
    if (root / "participants.tsv").exists():
        own = read_source(root / "participants.tsv", own_tables(settings) if labels else settings, people)
        # Its date is mostly that of entry. Only where a person has several rows can it tell their visits apart.
        timed = not labels and (settings.date_column or (own.day_column and own.ids.duplicated().any()))
        sources.append(own if timed else own.without_times())
    if sessions := sessions_source(root, settings):
        sources.append(sessions)
    return [*sources, *([read_source(labels, settings, people)] if labels else [])], sessions


def _label_source(candidates: Sequence[Source], named: str | None, root: Path) -> tuple[Source, str]:
    """A visit's own diagnosis outranks the person's."""
    for source in reversed(candidates):
        if not named and (found := find_label_column(source.table, source.name)):
            return source, found
        if named and (matching_columns(source.table, [named]) or source is candidates[0]):
            return source, named_column(source.table, named, source.name, "--label-column")
    if not candidates:
        raise NoLabelsError(f"{root} has no participants.tsv or sessions files: give the diagnoses with --labels")
    raise NoLabelsError(
        f"{candidates[0].name} has no diagnosis column: name it with --label-column, or give a table with --labels"
    )


def table_columns(root: Path, scans: Sequence[Scan], settings: Settings) -> list[str]:
    """Return the names of all the columns of the dataset's tables, blank ones too."""
    return [name for source in _sources(root, scans, settings.labels, settings)[0] for name in source.table]


def _clock(source: Source, visits: Visits, scan_dates: Mapping[int, date] | None = None) -> Clock:
    """People without scans keep the table's ids: they too show how it gives ages, and when the study ended."""
    people = People(visits)
    return Clock(source, [people.find(text, source.name) or text for text in source.ids], scan_dates)


def _matches(
    clock: Clock, visits: Visits, settings: Settings, filled: str | None = None
) -> Iterator[tuple[Visit, list[int]]]:
    """With ``filled``, a row that is blank in that column does not hide one that lies a little further away."""
    rows = clock.rows_of
    if filled:
        given = clock.source.table[filled].notna().to_numpy()
        rows = {person: kept for person, own in rows.items() if (kept := [row for row in own if given[row]])}
    for participant, own in visits.items():
        if participant not in rows:
            continue
        for visit in own:
            found = rows_of_visit(clock.source, rows[participant], visit, len(own) == 1, settings.date_window)
            # A first scan that could be of any row is the baseline's. Which values differ later must not show.
            undecided = settings.transition and len(found) > 1 and visit is own[0]
            yield visit, clock.earliest(found) if undecided else found


def _agreed(rows: Sequence[Mapping[str, object]]) -> dict[str, str]:
    """Where several rows could be a visit's and they differ, none is picked."""
    said = defaultdict(set)
    for row in rows:
        for name, value in row.items():
            if isinstance(value, str):
                said[name].add(value)
    return {name: min(values) for name, values in said.items() if len(values) == 1}


def _fill_cells(clocks: Sequence[Clock], sessions: Source | None, visits: Visits, settings: Settings) -> list[str]:
    """Later tables win, but for the sessions files' age: a study-wide table often has the age at entry.

    Returns notes on the ages that were moved on.
    """
    spelling: dict[str, str] = {}
    notes = []
    own_ages = []

    def spelt(cells: Mapping[str, str]) -> dict[str, str]:
        return {spelling.setdefault(column_key(name), name): value for name, value in cells.items()}

    for clock in clocks:
        table = clock.source.table
        names = table.columns.tolist()
        values = table.to_numpy()
        traits = person_traits(clock, settings)
        shared, moved = person_cells(clock, settings)
        notes += moved
        for visit, rows in _matches(clock, visits, settings):
            written = _agreed([dict(zip(names, values[row], strict=True)) for row in rows])
            completed = written | _agreed([shared[row] for row in rows])
            # What belongs to the person serves a visit that has no row of its own, too.
            visit.cells = spelt(traits[visit.participant_id]) | visit.cells | spelt(completed)
            if not rows:
                visit.cells = spelt(age_at_entry(clock, visit.participant_id)) | visit.cells
            if clock.source is sessions and clock.age_column and clock.age_column in completed:
                own_ages.append((visit, {clock.age_column: completed[clock.age_column]}))
    for visit, age in own_ages:
        visit.cells |= spelt(age)
    return notes


def _put_in_order(visits: Visits, root: Path, settings: Settings) -> Clock:
    """Sort each person's visits, and time them."""
    flat = [visit for own in visits.values() for visit in own]
    clock = Clock.of_visits(flat, str(root), settings)
    for person, rows in clock.rows_of.items():
        visits[person] = [flat[row] for row in clock.earliest_first(rows)]
        years = clock.years(rows)
        for row in rows:
            flat[row].years = years.get(row)
    return clock


def _filled_visits(
    root: Path, scans: Sequence[Scan], labels: Path | None, settings: Settings
) -> tuple[list[Source], Visits, Clock]:
    """Return the tables; each person's visits with their cells, the earliest first; and the clock of those visits."""
    sources, sessions = _sources(root, scans, labels, settings)
    visits = list_visits(root, scans, sessions, settings.date_order)
    _put_in_order(visits, root, settings)  # Matching asks which is the first, and the tables may then know better.
    notes = _fill_cells([_clock(source, visits) for source in sources], sessions, visits, settings)
    clock = _put_in_order(visits, root, settings)
    shared, moved = person_cells(clock, settings)
    for visit, cells in zip(clock.visits, shared, strict=True):
        visit.cells |= cells
    if sources:
        sources[-1].notes += (moved or notes)[-1:]
    return sources, visits, clock


def _refuse_unordered(clock: Clock, scans: Sequence[Scan]) -> None:
    """Two labelled visits compete for being the first only if they have scans of one modality."""
    modalities = defaultdict(set)
    for scan in scans:
        modalities[scan.participant_id, scan.session_id].add(scan.modality)
    rivals = defaultdict(list)
    for row, visit in enumerate(clock.visits):
        if visit.diagnosis not in (None, EXCLUDE):
            for modality in modalities[visit.participant_id, visit.session_id]:
                rivals[visit.participant_id, modality].append(row)
    remedy = (
        "add acq_time or days_to_visit to the sessions files, choose a session with --bids-filter-file, "
        "or use every visit with --sessions all"
    )
    for rows in rivals.values():
        clock.refuse_unordered(rows, remedy)


def read_visits(root: Path, scans: Sequence[Scan], settings: Settings, notes: list[str] | None = None) -> list[Visit]:
    """The visits with their cells, and no diagnosis. What was changed in reading is added to ``notes``."""
    sources, visits, _ = _filled_visits(root, scans, settings.labels, settings)
    if notes is not None:
        notes += [note for source in sources for note in source.notes]
    return [visit for own in visits.values() for visit in own]


def _refuse_visits_as_people(root: Path, participants: Iterable[str]) -> None:
    folders = defaultdict(list)
    for participant in participants:
        folders[person_key(participant)].append(participant)
    for own in folders.values():
        if len(own) > 1 and any(split_id(participant)[1] for participant in own):
            raise InputError(
                f"{root}: {own[0]} and {own[1]} name two visits of one person, who would be on both sides of a "
                "split: put them in one sub- folder, as two sessions"
            )


def _is_entry(source: Source, rows: Sequence[int], visit: Visit, first: Visit, window: int) -> bool:
    """Whether neither the visit nor its rows show that it came after entry."""
    person = visit.participant_id
    own = source.timepoint(visit.session_id, person)
    times = [(source.timepoint("".join(source.codes[row][:1]), person), source.days[row]) for row in rows]
    if is_after_entry(own, visit.days_since_entry, window) or all(is_after_entry(*time, window) for time in times):
        return False
    return visit is first or own.key in ENTRY_KEYS


def _unambiguous(said: Sequence[tuple[Visit, set[str]]], settings: Settings, where: str) -> dict[str, str]:
    """What each value means; unknown values and contradictions are all found before any is refused."""
    mapping, problems = {}, []
    try:
        mapping = classes_of({value for _, found in said for value in found}, settings, where)
    except InputError as error:
        problems += error.problems
    for visit, found in said:
        if len({mapping.get(value) or usual_meaning(value) or value for value in found}) > 1:
            who = f"{visit.participant_id} {visit.session_id}".strip()
            line = f"{where}: {who} has two diagnoses, {' and '.join(sorted(found))}: keep the scanned visit's row"
            problems.append(
                (visit.participant_id, f"{line}, or tell visits apart with --session-column or --date-column")
            )
    if problems:
        more = f" ({len(problems) - 1} more: see adsig check)" if len(problems) > 1 else ""
        raise InputError(problems[0][1] + more, problems)
    return mapping


def _label_conversions(
    labelled: Labelled, source: Source, matches: Sequence[tuple[Visit, list[int]]], visits: Visits, settings: Settings
) -> None:
    """Each person's first diagnosed scan gets a class from all their rows, scanned or not."""
    clock = _clock(source, visits, {rows[0]: visit.day for visit, rows in matches if len(rows) == 1 and visit.day})
    values = source.table[labelled.column].to_numpy()
    said = {
        row: values[row] for person in visits for row in clock.rows_of.get(person, ()) if isinstance(values[row], str)
    }
    labelled.mapping = classes_of(said.values(), settings, source.where(labelled.column))
    diagnoses = {row: labelled.mapping[value] for row, value in said.items()}
    first = {visit.participant_id: (visit, rows[0]) for visit, rows in reversed(matches) if visit.diagnosis}
    for visit in labelled.visits:
        visit.diagnosis = None
    labelled.left_out, note = label_baselines(clock, labelled.column, diagnoses, list(first.values()), settings)
    labelled.notes.append(note)
    if not any(visit.session_id or visit.day for visit in labelled.visits):
        labelled.notes.append("The scans have no session or date, so each is taken to be of the person's first visit.")


def _diagnosed(root: Path, sources: Sequence[Source], visits: Visits, settings: Settings) -> tuple[Labelled, Source]:
    flat = [visit for own in visits.values() for visit in own]
    source, column = _label_source(sources, settings.label_column, root)
    if settings.transition:
        refuse_fixed_diagnoses(source, column)
    where = source.where(column)
    values = source.table[column].to_numpy()
    matches = list(_matches(_clock(source, visits), visits, settings, filled=column))
    mapping = _unambiguous([(visit, set(values[rows])) for visit, rows in matches], settings, where)
    for visit, rows in matches:
        first = visits[visit.participant_id][0]
        if rows and (not is_entry_column(column) or _is_entry(source, rows, visit, first, settings.date_window)):
            visit.diagnosis = mapping[min(values[rows])]
    if not any(visit.diagnosis for visit in flat):
        example = f"{flat[0].participant_id} {flat[0].session_id}".strip()
        raise InputError(
            f"{where}: no diagnosis matches a scanned visit such as {example}; "
            "check --id-column, --session-column and --date-window"
        )
    labelled = Labelled(flat, source.name, column, mapping)
    if settings.transition:
        _label_conversions(labelled, source, matches, visits, settings)
    return labelled, source


def read_labels(root: Path, scans: Sequence[Scan], settings: Settings, labels: Path | None) -> Labelled:
    """Label every visit from ``labels``, else from the sessions files, else from participants.tsv."""
    check_question(settings)
    _refuse_visits_as_people(root, sorted({scan.participant_id for scan in scans}))
    sources, visits, clock = _filled_visits(root, scans, labels, settings)
    labelled = Labelled([visit for own in visits.values() for visit in own])
    source = next(reversed(sources), None)
    with may_lack_diagnoses(settings):
        searched = sources[-1:] if labels and not settings.outcome else sources
        labelled, source = _diagnosed(root, searched, visits, settings)
    if settings.outcome:
        labelled.left_out = give_outcomes(labelled.visits, settings.outcome)
    if settings.sessions == "first":
        _refuse_unordered(clock, scans)
    if source:
        strangers = source.ids.iloc[source.rows_by_person(People(visits)).get(None, [])]
        labelled.source = source.name
        labelled.without_scans = sorted(set(strangers))
    labelled.notes[:0] = [note for own in sources for note in own.notes]
    return labelled
