"""A cohort of feature files that a lab's own pipeline made. From here on it is studied as any other."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from nipype_adsig.bids.labels import read_labels, read_visits
from nipype_adsig.bids.scans import Scan
from nipype_adsig.core.maps import modality_of
from nipype_adsig.descriptors.profile import content_digest, scan_profile
from nipype_adsig.descriptors.scan import ScanImages
from nipype_adsig.errors import InputError
from nipype_adsig.files import file_digest
from nipype_adsig.imaging.units import check_units
from nipype_adsig.methods.registry import load_method
from nipype_adsig.settings import Settings, load_settings
from nipype_adsig.study.cohort.assembly import assemble_cohort, usable_visits
from nipype_adsig.study.features import ORIGIN, read_about, read_arrays, shared_recipe, vector_length, write_features
from nipype_adsig.study.plan import settle_tasks
from nipype_adsig.study.planning.covariates import resolve_corrections
from nipype_adsig.study.planning.design import refuse_nobody
from nipype_adsig.study.records import Candidate, Cohort, Exclusion, Extraction, Plan, ScanStatus
from nipype_adsig.study.words import SHAPED_VOCABULARY, array_digest
from nipype_adsig.tables.columns.roles import same_column
from nipype_adsig.tables.diagnoses import EXCLUDE
from nipype_adsig.tables.labelled import Labelled
from nipype_adsig.tables.outcomes import give_outcomes
from nipype_adsig.tables.question import check_question, classes_of
from nipype_adsig.tables.sources import people_and_visits

if TYPE_CHECKING:
    from nipype_adsig.study.models.model import Model


def _origin(images: ScanImages) -> ScanStatus:
    """What a study's job would have recorded of this scan."""
    maps = {name: str(Path(file).absolute()) for name, file in images.map_files.items()}
    scan = Scan(participant_id="", modality="", stem="", files=maps)
    outputs = maps | {"regions": str(Path(images.regions_file).absolute())}
    content = content_digest(scan.source)
    return ScanStatus(scan=scan, outputs=outputs, content=content, fingerprint=content, profile=scan_profile(images))


def write_standalone_features(path: Path, images: ScanImages, name: str, method_settings: dict[str, Any]) -> str:
    """Check a lab's maps as our scan workflows would, and write a file that needs no study to explain it."""
    maps = list(images.map_files)
    points = images.points([label for side in images.sides().values() for label in side])
    for map_name in maps:
        check_units(map_name, images.map(map_name), points)
    settings = load_settings(
        fusion="feature", roi=list(images.roi or images.described), map_window=dict(images.windows)
    )
    method = load_method(name, method_settings).resolved(settings)
    method.require_windows(maps, settings)
    return write_features(path, images, method, method.experiments(maps, settings)[0], _origin(images))


def _status(file: str, number: int, person: str, session: str, extractions: Sequence[Extraction]) -> ScanStatus:
    features = [array for key, array in read_arrays(file).items() if key.endswith("features")]
    if not features:
        raise InputError(f"{file} holds no array named 'features'")
    scan = Scan(participant_id=person, session_id=session, modality="", stem=str(number), files={"features": file})
    origin = read_about(file, ORIGIN) or {"content": "".join(map(array_digest, features))}
    status = ScanStatus.model_validate(origin | {"scan": scan})
    # The images serve only checks, and a pipeline may have removed them by now.
    if not all(Path(image).is_file() for image in status.outputs.values()):
        status.outputs = {}
    if status.outputs:
        scan.files = {name: image for name, image in status.outputs.items() if name != "regions"}
    status.features = {extraction.key: file for extraction in extractions}
    return status


def _unlabelled(visit: Candidate) -> Exclusion:
    who = {"participant_id": visit.participant_id, "session_id": visit.session_id}
    if visit.diagnosis == EXCLUDE:
        return Exclusion(**who, kind="label-excluded", reason="--label-map excludes the diagnosis")
    return Exclusion(**who, kind="no-label", reason="no diagnosis")


@dataclass
class FeatureFiles:
    """A file a scan, with its person and perhaps its session, diagnosis or outcome; or ``settings.labels`` tells."""

    files: Sequence[str]
    people: Sequence[str]
    sessions: Sequence[str]
    diagnoses: Sequence[str]
    settings: Settings
    folder: Path
    outcomes: Sequence[float] = ()

    def __post_init__(self) -> None:
        lists = {"ids": self.people, "sessions": self.sessions, "diagnoses": self.diagnoses, "outcomes": self.outcomes}
        for name, given in lists.items():
            if (given or name == "ids") and len(given) != len(self.files):
                raise InputError(f"{len(self.files)} feature files and {len(given)} {name} must pair up")
        self._join_visits()
        self.recipe = shared_recipe(self.files)
        experiment = self.recipe.experiment
        update = {"method_settings": {experiment.method: self.recipe.settings}}
        update |= self.recipe.model_dump(include={"roi", "atlas", "map_window"})
        settings = self.settings.model_copy(update=update | {"sessions": "all"})
        self.plan = Plan(settings=settings, out_dir=self.folder, source=self.folder, experiments=[experiment])
        rows = zip(self.files, self.people, self.sessions or [""] * len(self.files), strict=True)
        extractions = self.plan.extractions()
        self.statuses = [_status(file, n, who, when, extractions) for n, (file, who, when) in enumerate(rows)]

    def _join_visits(self) -> None:
        """Ids such as sub-01_ses-2 are taken apart as a table's are, so that folds split people."""
        table = pd.DataFrame({"session": self.sessions} if self.sessions else {}, range(len(self.people)))
        parts = people_and_visits(pd.Series(self.people), table, "session" if self.sessions else None, None)
        people, visits = zip(*parts, strict=True)
        if len(set(people)) < len(set(self.people)):
            self.people, self.sessions = people, self.sessions or visits

    def refuse_leak(self) -> None:
        owners: dict[str, str] = {}
        for file, person in zip(self.files, self.people, strict=True):
            arrays = read_arrays(file)
            if arrays.get(SHAPED_VOCABULARY):
                raise InputError(
                    "these histograms come from a vocabulary that was fitted on the same people, so the score would "
                    "leak: cross-validate the descriptor files, and the vocabulary is fitted inside each fold"
                )
            mark = "".join(array_digest(array) for key, array in arrays.items() if key.endswith("features"))
            if (first := owners.setdefault(mark, person)) != person:
                raise InputError(f"{first} and {person} have identical features: is it one scan under two ids?")

    def refuse_lacking(self, settings: dict[str, object]) -> None:
        """``settings`` are those of the method that is to read the files."""
        method = self.recipe.method
        if not method.extraction_settings().keys() & settings.keys() <= self.recipe.settings.keys():
            raise InputError(f"{method.name} now reads more of a scan than these files hold: extract them again")

    def _labelled(self, diagnosed: bool) -> Labelled:
        scans = [status.scan for status in self.statuses]
        settings = self.settings
        if diagnosed:
            check_question(settings)
        if self.diagnoses and settings.transition:
            option = "conversion" if settings.conversion else "time_to_event"
            raise InputError(f"{option} takes the diagnoses of all the visits from table_file, not from diagnoses")
        if self.outcomes and not settings.outcome:
            raise InputError("give outcome, the name of the outcome_values")
        if not diagnosed or self.diagnoses or self.outcomes:
            mapping = classes_of(self.diagnoses, settings, "diagnoses") if self.diagnoses else {}
            return Labelled(read_visits(self.folder, scans, settings), column="diagnosis", mapping=mapping)
        if not settings.labels:
            raise InputError("give diagnoses or outcome_values, or a table_file that holds them")
        return read_labels(self.folder, scans, settings, settings.labels)

    def list_candidates(self, diagnosed: bool) -> Labelled:
        """Give the plan a candidate a file, in the files' order."""
        labelled = self._labelled(diagnosed)
        visits = {(visit.participant_id, visit.session_id): visit for visit in labelled.visits}
        modalities = {modality_of(name) for name in self.recipe.experiment.maps} or {"features"}
        listed = []
        for number, scan in enumerate(status.scan for status in self.statuses):
            fields = dict(visits[scan.participant_id, scan.session_id])
            fields |= {"diagnosis": labelled.mapping[self.diagnoses[number]]} if self.diagnoses else {}
            listed.append(Candidate(**fields, scans={name: [scan.key] for name in modalities}))
        if outcome := diagnosed and self.settings.outcome:
            for candidate, value in zip(listed, self.outcomes, strict=False):
                others = {name: cell for name, cell in candidate.cells.items() if not same_column(name, outcome)}
                candidate.cells = others | ({outcome: repr(float(value))} if math.isfinite(value) else {})
            give_outcomes(listed, outcome)
        self.plan.candidates += [c for c in listed if not diagnosed or c.diagnosis not in (None, EXCLUDE)]
        kept = {candidate.participant_id for candidate in self.plan.candidates}
        self.plan.exclusions += [_unlabelled(c) for c in listed if c.participant_id not in kept]
        refuse_nobody(self.plan.candidates, labelled)
        return labelled

    def visits_for(self, model: "Model") -> Cohort:
        """Return the visits to apply a model to, if it was trained on features like these."""
        from nipype_adsig.study.models.self_scoring import note_not_at_risk  # It loads scikit-learn.

        difference = model.recipe_difference(self.recipe)
        length = model.about.vector_length
        if not difference and length and any(vector_length(file) != length for file in self.files):
            difference = f"another length than {length}"
        if difference:
            raise InputError(f"{model.file} was not trained on features extracted like these: they have {difference}")
        if not self.recipe.is_outdated:  # Otherwise the model and the files are of one earlier version.
            self.refuse_lacking(model.about.method_settings)
        self.list_candidates(diagnosed=False)
        scans = [status.scan for status in self.statuses]
        note_not_at_risk(model.about, self.plan, lambda asked: read_labels(self.folder, scans, asked, asked.labels))
        return Cohort(**dict(self.plan), members=usable_visits(self.plan.candidates, self.statuses))

    def _shared_regions(self) -> Path | None:
        """One label image that served all the scans travels with the model, as that of ``--roi-image`` does."""
        files = {status.outputs.get("regions", "") for status in self.statuses}
        return Path(min(files)) if all(files) and len(set(map(file_digest, files))) == 1 else None

    def cohort(self, validated: bool = True) -> Cohort:
        """A model that is not ``validated`` needs only the two people of each class that tuning does."""
        plan = self.plan
        labelled = self.list_candidates(diagnosed=True)
        method = self.recipe.method
        self.refuse_lacking(method.model_dump())
        cells = pd.DataFrame([candidate.cells for candidate in plan.candidates])
        diagnoses = [] if self.settings.outcome else [candidate.diagnosis for candidate in plan.candidates]
        settings, _ = resolve_corrections(plan.settings, plan.experiments, cells, diagnoses=diagnoses)
        settings = settings.model_copy(update={"roi_image": self._shared_regions()})
        own = {method.name: method.resolved(settings).model_dump(mode="json", exclude_none=True)}
        plan.settings = settings.model_copy(update={"method_settings": own})
        plan.validated = validated
        settle_tasks(plan, labelled)
        return assemble_cohort(plan, self.statuses)
