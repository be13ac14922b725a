"""Refitting an experiment on all its training people, and saving what is needed to apply it."""

import hashlib
import tempfile
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
import pandas as pd
from pydantic import BaseModel, ValidationError

from nipype_adsig import __version__
from nipype_adsig.bids.region_names import table_of
from nipype_adsig.core.maps import modality_of
from nipype_adsig.core.recipe import SEGMENTER_VERSION
from nipype_adsig.core.target import Target, model_stem
from nipype_adsig.descriptors.layout import coarse_view, surroundings, usual_layout
from nipype_adsig.descriptors.scan import ScanImages
from nipype_adsig.errors import InputError, last_line
from nipype_adsig.files import StrPath, read_json, write_json
from nipype_adsig.imaging.grids import Grid
from nipype_adsig.imaging.images import load_labels
from nipype_adsig.learning.disclosure import rounded_range, shared_counts, without_personal_values
from nipype_adsig.learning.evaluation import fit_fresh
from nipype_adsig.learning.model_file import read_model, write_model
from nipype_adsig.learning.targets.kinds import trainable
from nipype_adsig.methods.base import Exhibit, Experiment, Training
from nipype_adsig.methods.norms import NormsAlone
from nipype_adsig.methods.registry import method_class
from nipype_adsig.settings import PREPROCESSING, Settings
from nipype_adsig.study.cohort.people import feature_files
from nipype_adsig.study.cohort.protocols import experiment_protocol
from nipype_adsig.study.evaluation.task_data import TaskData
from nipype_adsig.study.features import RECIPE, Recipe, read_about, vector_length
from nipype_adsig.study.models.range_checks import ColumnRecord, record_column
from nipype_adsig.study.records import PROTOCOL, Cohort, Member
from nipype_adsig.study.scans.recipe_versions import recipe_versions
from nipype_adsig.tables.cells import number
from nipype_adsig.tables.diagnoses import EXCLUDE, usual_meaning
from nipype_adsig.tables.io import read_text

EXHIBITS_FILE = "exhibits.json"
_LAYOUT_SCANS = 40
_LONGEST_CODE = 4


class About(BaseModel):
    """The ``about`` part of a model file."""

    package_version: str
    experiment: Experiment
    task: str
    class_sizes: dict[str, int]
    synthetic: bool
    settings: dict[str, Any]
    method_settings: dict[str, Any]
    method_version: int
    # As --classifier gave it, if that took the place of the method's own.
    classifier: str = ""
    columns: dict[str, str]
    profile_ranges: dict[str, tuple[float, float]]
    # By modality: the version of its recipe, and what differs for want of options that have been removed since.
    recipes: dict[str, int] = {}
    lost_options: dict[str, list[str]] = {}
    # Of the network that outlined the training scans; 0 if none did.
    segmenter_version: int = 0
    # What to know before sharing the file.
    cautions: list[str] = []
    # The ``Trainees``, if they are in the file and not beside it.
    salt: str = ""
    trained_on: list[str] = []
    column_records: dict[str, ColumnRecord] = {}
    preprocessing: dict[str, list[str]] = {}
    batch_traits: list[str] = []
    batches: list[str] = []
    # The column of sites, if there is a batch for each protocol within a site.
    batch_site: str | None = None
    # Whether the model's label image is a lab's atlas and not a shared one, and the table of its names.
    has_atlas: bool = False
    region_table: str = ""
    label_column: str = ""
    label_mapping: dict[str, str] = {}
    conversion: list[str] = []
    time_to_event: list[str] = []
    horizon_months: int | None = None
    outcome: ColumnRecord | None = None
    # Of a model of plain vectors: their length, and the digest of their vocabulary if they are histograms.
    vector_length: int | None = None
    vocabulary: str | None = None

    @property
    def norms_alone(self) -> bool:
        """Whether the file is from ``adsig norms``, and so has no estimator."""
        return self.experiment.method == NormsAlone.name

    @property
    def transition(self) -> list[str]:
        """FROM and TO, of a model that follows people from one diagnosis to another."""
        return self.conversion or self.time_to_event

    @property
    def target(self) -> Target:
        if self.time_to_event and self.horizon_months:
            return Target(self.task, "survival", self.horizon_months)
        return Target(self.task, "outcome" if self.outcome else "classes")

    @property
    def recipe(self) -> Recipe:
        """Of the features that the model reads."""
        windows = [
            pair for pair in self.settings.get("map-window", []) if pair.partition("=")[0] in self.experiment.maps
        ]
        return Recipe(
            experiment=self.experiment, settings=self.method_settings, roi=self.settings["roi"], map_window=windows
        )


@dataclass
class Model:
    about: About
    estimator: Any
    regions: nib.Nifti1Image | None = None
    assets: dict[str, np.ndarray] = field(default_factory=dict)
    layouts: dict[str, dict[str, np.ndarray]] = field(default_factory=dict)
    file: Path | None = None
    # The bytes of a lab's --reference-region, under a plain file name: protocols know a mask by its bytes.
    reference_mask: dict[str, np.ndarray] = field(default_factory=dict)

    def recipe_difference(self, recipe: Recipe) -> str:
        """Return what makes features of this recipe other than those that the model was trained on, or nothing."""
        trained = self.about.recipe
        trained.method_version = self.about.method_version
        trained.assets = {name: hashlib.sha256(content.data).hexdigest() for name, content in self.assets.items()}
        trained.vocabulary = recipe.vocabulary if self.about.vocabulary is None else self.about.vocabulary
        return recipe.difference(trained)

    def save(self, path: StrPath) -> str:
        content = {"estimator": self.estimator, "assets": self.assets, "layouts": self.layouts}
        if self.reference_mask:
            content["reference_mask"] = self.reference_mask
        if self.regions is not None:
            content |= {"regions": np.asarray(self.regions.dataobj), "regions_affine": self.regions.affine}
        extra = method_class(self.about.experiment.method).estimator_classes
        return write_model(path, self.about.model_dump(mode="json"), content, extra)


def load_model(path: StrPath) -> Model:
    about, content, _ = read_model(path, lambda own: method_class(own["experiment"]["method"]).estimator_classes)
    try:
        regions = nib.Nifti1Image(content["regions"], content["regions_affine"]) if "regions" in content else None
        assets = content.get("assets", {})
        layouts = content.get("layouts", {})
        mask = content.get("reference_mask", {})
        return Model(About(**about), content["estimator"], regions, assets, layouts, Path(path), mask)
    except (KeyError, TypeError, ValidationError) as error:
        raise InputError(f"{path} is damaged: its description is incomplete") from error


def member_profile(member: Member, experiment: Experiment) -> dict[str, float]:
    profile = {name: value for status in member.statuses.values() for name, value in status.profile.items()}
    return {name: value for name, value in profile.items() if name.split()[0] in experiment.maps}


def member_view(out_dir: Path, member: Member, name: str, box: Grid) -> np.ndarray:
    status = member.statuses[modality_of(name)]
    return coarse_view(str(out_dir / status.outputs[name]), status.fingerprint, box)


def _shared_label_mapping(data: TaskData) -> dict[str, str]:
    """Return the meanings of codes, of usual words and of words that several people have. The rest may be remarks."""
    cohort = data.cohort
    labels = [visit.cells.get(cohort.labels.column) for visit in cohort.candidates]
    shared = shared_counts(labels, (visit.participant_id for visit in cohort.candidates))
    spellings = Counter(cohort.labels.mapping.values())
    mapping = {}
    for value, name in cohort.labels.mapping.items():
        is_studied = name != EXCLUDE and (data.target.takes(name) or name in cohort.settings.transition)
        is_code = number(value) is not None and len(value) <= _LONGEST_CODE
        is_general = is_code or usual_meaning(value) or value in shared
        is_only_spelling = is_studied and spellings[name] == 1
        if (is_studied or cohort.settings.transition) and (is_general or is_only_spelling):
            mapping[value] = name
    return mapping


def _vectors(data: TaskData) -> dict[str, Any]:
    if data.experiment.method != "vectors":
        return {}
    file = next(iter(data.members[0].features.values()))
    return {"vector_length": vector_length(file), "vocabulary": Recipe(**read_about(file, RECIPE)).vocabulary}


def _features_version(data: TaskData) -> int:
    """The method's version when it extracted the features, which a lab may have stored since."""
    files = feature_files(data.experiment, data.members[:1])
    stored = Recipe(**read_about(files[0][0], RECIPE)).method_version if files else None
    return stored or data.method.version


def _question(data: TaskData) -> dict[str, Any]:
    """What the model's answers mean, in the user's words."""
    cohort = data.cohort
    settings = cohort.settings
    if data.target.outcome:
        return {"outcome": record_column(pd.Series(data.y[data.training]))}
    question: dict[str, Any] = {"label_column": cohort.labels.column, "label_mapping": _shared_label_mapping(data)}
    if settings.transition:
        question |= settings.model_dump(include={"conversion", "time_to_event", "horizon_months"})
    return question


def describe_inputs(
    cohort: Cohort,
    experiment: Experiment,
    settings: Settings,
    members: Sequence[Member],
    table: pd.DataFrame,
    columns: Iterable[str],
) -> About:
    """Return all that is checked of new people, with no question yet. ``table`` has a row for each of ``members``."""
    people = np.array([member.participant_id for member in members])
    profiles = pd.DataFrame([member_profile(member, experiment) for member in members])
    kept = settings.model_dump(by_alias=True, include={"roi", "map_window", "covariates", "harmonize", "join_days"})
    traits = pd.DataFrame([experiment_protocol(cohort, member, experiment) for member in members])
    protocols = {name: sorted(shared_counts(column, people)) for name, column in traits.items()}
    image = cohort.settings.atlas or cohort.settings.roi_image
    region_table = table_of(image) if image and experiment.channels else None
    unstored = ["roi-image", "derivatives", "centaur-masks", "pet-calibration"]
    if isinstance(dict(cohort.settings)["reference_region"], Path):
        unstored.append("reference-region")
    return About(
        package_version=__version__,
        experiment=experiment,
        task="",
        class_sizes={},
        synthetic=cohort.synthetic,
        settings={k: v for k, v in cohort.settings.of(PREPROCESSING).items() if k not in unstored} | kept,
        method_settings={},
        method_version=method_class(experiment.method).version,
        classifier=cohort.settings.classifier or "",
        recipes=recipe_versions(),
        segmenter_version=SEGMENTER_VERSION if any("outline_quality" in s.quality for s in cohort.statuses) else 0,
        columns={name: "number" if pd.api.types.is_numeric_dtype(table[name]) else "text" for name in columns},
        profile_ranges={name: rounded_range(column) for name, column in profiles.items()},
        column_records={name: record_column(column) for name, column in without_personal_values(table, people).items()},
        preprocessing={name: values for name, values in protocols.items() if values},
        batch_traits=cohort.protocols.batch_traits,
        batches=sorted(shared_counts((member.cells.get(PROTOCOL) for member in members), people)),
        has_atlas=bool(cohort.settings.atlas),
        region_table=read_text(region_table) if region_table else "",
    )


def _about(data: TaskData) -> About:
    members = [data.members[row] for row in data.training]
    # An image of a child says little to a model of the old, whether or not the model is told the age.
    names = dict.fromkeys([*data.columns, "age"] if data.experiment.channels else data.columns)
    table = data.table.iloc[data.training].filter(list(names))
    about = describe_inputs(data.cohort, data.experiment, data.settings, members, table, data.columns)
    # Only an asset's file type is kept: its path may name a person.
    asset_types = {name: "".join(path.suffixes[-2:]) for name, path in data.method.assets().items()}
    fields = {
        "task": data.task,
        "class_sizes": {name: int((data.y[data.training] == i).sum()) for i, name in enumerate(data.classes)},
        "method_settings": data.method.model_dump(mode="json", exclude_none=True) | asset_types,
        "method_version": _features_version(data),
    }
    return About.model_validate(dict(about) | fields | _question(data) | _vectors(data))


def with_regions(cohort: Cohort, members: Sequence[Member], model: Model) -> Model:
    """Give a model of scans the user's label image and mask and, in a shared space, how its people's scans look."""
    shared = cohort.settings.roi_image
    image = shared or cohort.settings.atlas
    experiment = model.about.experiment
    if image and experiment.channels:
        model.regions = load_labels(image)
    mask = dict(cohort.settings)["reference_region"]
    if isinstance(mask, Path) and "pet" in map(modality_of, experiment.maps):
        name = "reference.nii.gz" if mask.suffix.casefold() == ".gz" else "reference.nii"
        model.reference_mask = {name: np.fromfile(mask, np.uint8)}
    if shared:
        sample = members[:: -(-len(members) // _LAYOUT_SCANS)]
        box = surroundings(str(shared), cohort.regions.described)
        views = {
            name: [member_view(cohort.out_dir, member, name, box) for member in sample] for name in experiment.maps
        }
        model.layouts = {name: layout for name, own in views.items() if (layout := usual_layout(own, box))}
    return model


def _model(data: TaskData, estimator: Any) -> Model:
    assets = {name: np.fromfile(path, np.uint8) for name, path in data.method.assets().items()}
    members = [data.members[row] for row in data.training]
    return with_regions(data.cohort, members, Model(_about(data), estimator, assets=assets))


def model_name(experiment: str, task: str) -> str:
    return f"{model_stem(experiment, task)}.adsig"


def model_file(data: TaskData) -> Path:
    """Its place in the store, where its explanation lies beside it."""
    folder = data.cohort.store.path("models", data.fingerprint, _about(data).model_dump())
    return folder / model_name(data.experiment.name, data.task)


def _training(data: TaskData) -> Training:
    def images(row: int, name: str) -> ScanImages:
        status = data.members[data.training[row]].statuses[modality_of(name)]
        return status.images(data.cohort.out_dir, data.cohort.regions.described, data.cohort.settings.map_window)

    return Training(data.X.iloc[data.training].reset_index(drop=True), data.y[data.training], data.classes, images)


def _refuse_unsavable(model: Model, X: pd.DataFrame) -> None:
    """Another package's estimator may keep what it learnt where a model file does not look."""
    try:
        with tempfile.TemporaryDirectory() as folder:
            reopened = load_model(model.save(Path(folder, "model.adsig"))).estimator
        target = trainable(model.about.target)
        pd.testing.assert_frame_equal(target.answers(reopened, X), target.answers(model.estimator, X), atol=1e-6)
    except Exception as error:
        raise InputError(
            f"the estimator of {model.about.experiment.method} does not predict the same once saved "
            f"({last_line(error)}): list its classes in estimator_classes, and keep what they learn in attributes "
            "that end in _ and hold plain values or arrays"
        ) from error


def train_model(data: TaskData) -> Model:
    training = _training(data)
    model = _model(data, fit_fresh(data.estimator(), training.X, training.y, data.groups[data.training]))
    if not type(data.method).__module__.startswith("nipype_adsig."):
        _refuse_unsavable(model, training.X.head(8))
    return model


def store_model(data: TaskData, file: Path) -> None:
    """Write the model last: its presence marks the folder as complete."""
    model = train_model(data)
    exhibits = data.explain(model.estimator, _training(data), file.with_suffix(""))
    write_json(file.with_name(EXHIBITS_FILE), [exhibit.model_dump() for exhibit in exhibits])
    model.save(file)


def read_exhibits(folder: Path) -> list[Exhibit]:
    return [Exhibit(**fields) for fields in read_json(folder / EXHIBITS_FILE)]


def save_vote(cohort: Cohort, experiment: Experiment, task: str, models: Path) -> None:
    """Join the voters' models, which are in ``models`` already."""
    voters = {name: load_model(models / model_name(name, task)).estimator for name in experiment.voters}
    data = TaskData(cohort, task, experiment)
    vote = data.target.vote(voters, data.y[data.training])
    _model(data, vote).save(models / model_name(experiment.name, task))
