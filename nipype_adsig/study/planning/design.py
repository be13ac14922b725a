"""From the options to a study's experiments and tasks."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from nipype_adsig.core.estimator_text import is_own_estimator
from nipype_adsig.core.maps import OPTIONAL_MAPS, OWN_MAPS, further_maps
from nipype_adsig.core.target import CONVERTER, TASKS, Target, course_task
from nipype_adsig.errors import InputError
from nipype_adsig.learning.disclosure import FEWEST_SHARING
from nipype_adsig.methods.base import Experiment, Method, unspared_columns
from nipype_adsig.methods.registry import load_method
from nipype_adsig.modalities import MODALITIES
from nipype_adsig.settings import Settings, maps_of
from nipype_adsig.study.planning.covariates import resolve_corrections
from nipype_adsig.study.planning.families import family_heads, refuse_split_families
from nipype_adsig.study.planning.idle_options import refuse_idle_options
from nipype_adsig.study.planning.overlap import inseparable_confound, missing_by_class
from nipype_adsig.tables.columns.giveaways import giveaways
from nipype_adsig.tables.columns.measure_names import grows_with_head, measure_words
from nipype_adsig.tables.columns.reading import available, person_column
from nipype_adsig.tables.diagnoses import own_names
from nipype_adsig.tables.labelled import Labelled
from nipype_adsig.tables.people.visits import Visit

DEFAULT_METHODS = ["sift-bow", "ensemble"]
FEWEST_FOR_OUTCOME = 8
FEWEST_EVENTS = 5
FREE_WATER_NEEDS = "Free water needs diffusion scans of two shells or more, and the built-in back end"
_FALLBACK_MAPS = [modality.usual_maps for modality in MODALITIES.values()]


def _maps_for(spec: str, method: Method, settings: Settings, present: Collection[str]) -> list[str]:
    named = maps_of(spec)
    if not named and (not method.paper_maps or (method.takes_tables and not present)):
        return []
    asked = named or (list(method.paper_maps) if method.baseline else list(settings.maps))
    if missing := [name for name in asked if name not in present]:
        listed = " ".join(m for m in (*OWN_MAPS, *further_maps(sorted(present))) if m in present)
        known = f"the labelled people have {listed or 'none'}"
        if missing[0] in OPTIONAL_MAPS:
            known += f". {FREE_WATER_NEEDS}"
        raise InputError(f"{spec} needs the map {missing[0]!r}, but {known}")
    usual = ([name for name in maps if name in present] for maps in (method.paper_maps, *_FALLBACK_MAPS))
    if chosen := asked or next(filter(None, usual), [name for name in OWN_MAPS if name in present]):
        return chosen
    raise InputError(f"{spec} needs images, and there are none here")


def _anchored(method: Method, settings: Settings) -> Method:
    """Jobs run in other folders, so the paths among a method's settings are made absolute."""
    start = settings.config_folder or Path.cwd()
    paths = {name: start / value.expanduser() for name, value in method if isinstance(value, Path)}
    for name, path in paths.items():
        if not path.exists():
            raise InputError(f"[{method.name}] {name.replace('_', '-')}: {path} does not exist")
    return method.model_copy(update=paths)


def _with_columns(experiments: list[Experiment], columns: Sequence[str]) -> list[Experiment]:
    """One method's experiments on images again, with the columns added, unless the method does that itself."""
    if not columns or any(experiment.columns for experiment in experiments):
        return []
    return [
        Experiment.model_validate(
            dict(plain)
            | {"name": f"{plain.name}_clinical", "voters": [f"{voter}_clinical" for voter in plain.voters]}
            | {"columns": columns, "image_only": plain.name}
        )
        for plain in experiments
        if plain.channels
    ]


def _demographic_columns(
    cells: pd.DataFrame, settings: Settings, diagnoses: Sequence[str | None]
) -> tuple[list[str], list[str]]:
    """The columns of the demographics baseline, and a note on any whose gaps alone would tell the classes apart."""
    columns, notes = [], []
    for name in available(cells, ["age", "sex"]):
        if settings.outcome and giveaways(cells, [name], settings):
            continue
        if diagnoses and missing_by_class(person_column(cells, name, "--method"), np.array(diagnoses)):
            notes.append(f"The demographics baseline does without {name}, which is missing mostly in one class.")
        else:
            columns.append(name)
    return columns, notes


def _hippocampal_volumes(columns: Sequence[str]) -> list[str]:
    """Return the columns of the whole hippocampus or its sides, whose names are shorter than those of its parts."""
    words = {name: measure_words(name) for name in unspared_columns(columns, unknown=False) if grows_with_head(name)}
    lengths = {name: len(own) for name, own in words.items() if any(word.startswith("hipp") for word in own)}
    return [name for name, length in lengths.items() if length == min(lengths.values())]


def _volume_with_demographics(
    experiments: Sequence[Experiment], columns: Sequence[str], settings: Settings
) -> list[Experiment]:
    """Return the usual model of prognosis: age, sex and hippocampal volume, from the scans or else the table."""
    if measured := [experiment for experiment in experiments if experiment.method == "volume"]:
        return [measured[0].model_copy(update={"columns": tuple(columns)})]
    volumes = _hippocampal_volumes(settings.columns)
    return [Experiment(name="volume", method="volume", columns=(*columns, *volumes))] if volumes else []


def design_experiments(
    settings: Settings,
    maps_by_visit: Sequence[Collection[str]],
    cells: pd.DataFrame,
    external: Sequence[bool] = (),
    diagnoses: Sequence[str | None] = (),
) -> tuple[Settings, list[Experiment], list[str]]:
    """Returns the settings with the covariates and each method's maps and settings spelt out, experiments and notes.

    ``cells`` has a row a visit. ``external`` says which are in an external test set, and ``diagnoses`` gives theirs.
    """
    present = set().union(*maps_by_visit)
    diagnoses = () if settings.outcome else diagnoses
    own = {name: _anchored(load_method(name, values), settings) for name, values in settings.method_settings.items()}
    experiments: list[Experiment] = []
    specs = []
    for spec in settings.method or DEFAULT_METHODS:
        name = spec.partition(":")[0]
        if name == "demographics":
            continue
        method = own[name] = (own.get(name) or load_method(name)).resolved(settings)
        maps = _maps_for(spec, method, settings, present)
        method.require_windows(maps, settings)
        specs.append(f"{name}:{'+'.join(maps)}" if maps else name)
        plain = method.experiments(maps, settings)
        experiments += plain + ([] if method.baseline else _with_columns(plain, settings.columns))
    if any(experiment.channels and experiment.columns for experiment in experiments) and settings.columns:
        experiments += own.setdefault("clinical", load_method("clinical")).experiments([], settings)
    # The volume baseline joins only where it costs the study nobody.
    needed = {name for experiment in experiments for name in experiment.maps}
    served = [maps for maps in maps_by_visit if needed <= set(maps)]
    if served and all("T1w" in maps for maps in served) and not settings.roi_image:
        experiments += own.setdefault("volume", load_method("volume")).experiments([], settings)
    columns, notes = _demographic_columns(cells, settings, diagnoses)
    if settings.time_to_event and (usual := _volume_with_demographics(experiments, columns, settings)):
        own.setdefault("volume", load_method("volume"))
        experiments += usual
    if columns:
        own.setdefault("demographics", load_method("demographics", {"columns": columns}))
    if "demographics" in own:
        experiments += own["demographics"].experiments([], settings)
    elif "demographics" in settings.method:
        raise InputError("--method demographics needs an age or sex column, and the tables have neither")
    if settings.outcome:
        experiments += own.setdefault("mean", load_method("mean")).experiments([], settings)
    experiments = list({experiment.name: experiment for experiment in experiments}.values())
    used = {name: own[name] for name in dict.fromkeys(experiment.method for experiment in experiments)}
    settings, corrections = resolve_corrections(settings, experiments, cells, external, diagnoses)
    notes += corrections
    refuse_idle_options(settings, experiments, own)
    notes += [note for method in used.values() if (note := method.prepare(settings))]
    if settings.target_kind != "classes" or is_own_estimator(settings.classifier):
        # An estimator that cannot be built is refused now. The work folder is not yet known to be ours to write in.
        for experiment in experiments:
            used[experiment.method].corrected_estimator(experiment, settings.model_copy(update={"work_dir": None}))
    spelt = {name: m.model_dump(mode="json", by_alias=True, exclude_none=True) for name, m in used.items()}
    update = {"method": specs or ["demographics"], "method_settings": spelt}
    return settings.model_copy(update=update), experiments, notes


def people_by_diagnosis(visits: Sequence[Visit]) -> Counter[str]:
    """A person counts once, under the diagnosis of their first visit."""
    first = {visit.participant_id: visit.diagnosis or "" for visit in reversed(visits)}
    return Counter(first.values())


def _too_few_events(training: Sequence[Visit], families: np.ndarray, settings: Settings, validated: bool) -> str | None:
    events = len(set(families[[visit.diagnosis == CONVERTER for visit in training]]))
    in_folds = validated and settings.validation != "site"
    needed = max(settings.folds if in_folds else 0, FEWEST_EVENTS)
    if events >= needed:
        return None
    start, end = settings.time_to_event
    remedy = f"; use --folds {events}" if events >= FEWEST_EVENTS else ""
    return (
        f"too few events: {events} of {len(set(families))} {_units(settings)} went from {start} to {end}, and the "
        f"study needs at least {needed}{remedy}"
    )


def _horizon_too_far(training: Sequence[Visit], settings: Settings) -> str | None:
    months = sorted(visit.outcome or 0 for visit in training)[-FEWEST_SHARING]
    if months >= settings.horizon_months:
        return None
    return (
        f"fewer than {FEWEST_SHARING} people were followed without the event until the horizon of "
        f"{settings.horizon_months} months, so no risk can be given for it: use --horizon-months {int(months)} or less"
    )


def _shortfall(
    task: str, training: Sequence[Visit], families: np.ndarray, settings: Settings, validated: bool
) -> str | None:
    if settings.time_to_event:
        return _too_few_events(training, families, settings, validated) or _horizon_too_far(training, settings)
    # Tuning needs two training people of each class, whichever people are held out.
    in_folds = settings.validation != "site" and settings.folds > 2
    needed = 2 if not validated else settings.folds if in_folds else 4
    first = {visit.participant_id: row for row, visit in reversed(list(enumerate(training)))}.values()
    for name in Target(task).classes:
        taken = {diagnosis for diagnosis in {visit.diagnosis for visit in training} if Target(name).takes(diagnosis)}
        size = len({families[row] for row in first if training[row].diagnosis in taken})
        if size < needed:
            remedy = f"; use --folds {size}" if size >= 3 and in_folds else ""
            if settings.family_column:
                remedy += f"; if {settings.family_column} names no families, rename or drop it"
            if settings.conversion:
                remedy += "; another --horizon-months may give more"
            need = f"{settings.folds} folds need" if settings.validation != "site" else "validation needs"
            need = need if validated else "training needs"
            return f"{task}: class {name} has {size} {_units(settings)}, and {need} at least {needed}{remedy}"
    return None


def _units(settings: Settings) -> str:
    return "families" if settings.family_column else "people"


def refuse_nobody(diagnosed: Sequence[Visit], labelled: Labelled) -> None:
    if not diagnosed and labelled.left_out:
        # That some were never at risk is no surprise, so another reason says more.
        reason = min(labelled.left_out.values(), key=lambda why: why[0] == "not-at-risk")[1]
        raise InputError(f"{labelled.source}: everybody is left out, such as for this reason: {reason}")


def _refuse_absent_classes(tasks: Sequence[str], counts: Mapping[str, int]) -> None:
    """A misspelt name would leave its people out, and in a pool nothing else would show it."""
    present = {diagnosis.casefold() for diagnosis in counts}
    for target in map(Target, tasks):
        parts = [part for name, own in target.pools.items() if name.casefold() not in present for part in own]
        if absent := [name for name in own_names(parts).values() if name.casefold() not in present]:
            raise InputError(
                f"--task {target.name}: nobody has {absent[0]!r}; the usable people are: {_listed(counts)}"
            )


def _listed(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{n} {diagnosis}" for diagnosis, n in counts.items()) or "nobody"


def _check_outcome(visits: Sequence[Visit], families: np.ndarray, settings: Settings, validated: bool) -> None:
    people = len(set(families))
    in_folds = validated and settings.validation != "site"
    needed = max(2 * settings.folds * in_folds, FEWEST_FOR_OUTCOME)
    if people < needed:
        remedy = f"; use --folds {people // 2}" if people >= FEWEST_FOR_OUTCOME else ""
        raise InputError(
            f"{people} {_units(settings)} have a value of {settings.outcome}, and the study needs {needed}{remedy}"
        )
    if len({visit.outcome for visit in visits}) == 1:
        raise InputError(f"{settings.outcome} is {visits[0].outcome:g} for everybody, so there is nothing to predict")


def design_tasks(
    visits: Sequence[Visit], settings: Settings, among: Sequence[str] = TASKS, validated: bool = True
) -> tuple[list[str], list[str]]:
    """The tasks that these people allow, and a note on each that is skipped. A task asked for is never skipped."""
    training = [visit for visit in visits if not visit.external]
    families = family_heads(visits, settings)[[not visit.external for visit in visits]]
    counts = people_by_diagnosis(training)
    if (settings.test_column or settings.test_dataset) and not any(visit.external for visit in visits):
        raise InputError("nobody in the external test set has both a diagnosis and the data that the study needs")
    refuse_split_families(visits, settings)
    if settings.outcome:
        _check_outcome(training, families, settings, validated)
        if problem := inseparable_confound(settings.outcome, visits, settings):
            raise InputError(problem)
        return [settings.outcome], []
    course = course_task(settings.conversion, settings.time_to_event)
    if not course:
        _refuse_absent_classes(settings.task, Counter(visit.diagnosis or "" for visit in visits))
    asked = [course] if course else settings.task
    possible = [t for t in among if all(counts[d] for d in Target(t).diagnoses)]
    shortfalls = {
        task: _shortfall(task, training, families, settings, validated) or inseparable_confound(task, visits, settings)
        for task in asked or possible
    }
    problems = [problem for problem in shortfalls.values() if problem]
    tasks = [task for task, problem in shortfalls.items() if not problem]
    if problems and (asked or not tasks):
        raise InputError(problems[0])
    if not tasks:
        raise InputError(f"a study needs at least two diagnoses, and the usable people are: {_listed(counts)}")
    return tasks, [f"Skipped {problem}." for problem in problems]
