"""A study's question and its methods, in words for a reader who does not know the options."""

from collections.abc import Iterable

import pandas as pd

from nipype_adsig.core.maps import modality_of
from nipype_adsig.core.target import Target
from nipype_adsig.methods.base import Experiment
from nipype_adsig.study.records import Plan

_METHODS = {
    "sift-bow": ("SIFT visual words", "Counts how often each kind of small image pattern occurs around the {roi}."),
    "surf-bow": ("SURF visual words", "Counts the kinds of blob-like image pattern that occur around the {roi}."),
    "sphog": ("Edge directions", "Measures which way the edges run in parts of the {roi}, at several scales (3D HOG)."),
    "pca-mlp": (
        "Slice components",
        "Reduces slices of the {roi} to their main ways of varying, and learns from those.",
    ),
    "kmeans-cnn": ("Network on tissue maps", "Splits slices into tissues, and trains a convolutional network on them."),
    "dlr": ("Deep features", "Lets a deep network describe the slices, and learns from its description."),
    "suvr": ("Regional means", "Uses the image's mean value in each of a few regions."),
    "radiomics": ("Radiomics", "Uses standard measures of intensity and texture in each of a few regions."),
    "rules": ("If-then rules", "Finds short rules that hold for many people of one class, and lets them vote."),
    "clinical": ("Clinical columns", "Combines {columns}."),
    "voxels": ("Voxel values", "Weighs every voxel of the smoothed image around the {roi}."),
    "ensemble": ("Ensemble", "Adds up several views of the {roi} and its surroundings: size, shape and texture."),
    "vectors": ("Own features", "Uses the features that were supplied."),
    "volume": ("{volume}", "The size of the {roi} relative to the head, as a volumetric report gives it."),
    "demographics": ("{columns}", "What {columns} can tell without any scan or test."),
    "mean": ("The average", "Gives everybody the training people's average, and so knows nothing."),
}
_FUSIONS = {
    "feature": ("joined", " The maps are described together."),
    "histogram": ("side by side", " Each map is described alone, and the descriptions are joined."),
    "decision": ("vote", " Each map has its own model, and they vote."),
}
_ADJECTIVES = {"hippocampus": "hippocampal"}
_MODALITIES = {"T1w": "T1-weighted MRI", "dwi": "diffusion MRI", "pet": "PET"}
_DIAGNOSES = {"CN": "normal cognition", "MCI": "mild cognitive impairment", "AD": "Alzheimer's disease"}
_MOST_COLUMNS = 6


def in_words(items: Iterable[str], last: str = "and") -> str:
    """
    >>> in_words(["age", "sex", "volume"])
    'age, sex and volume'
    """
    *first, final = list(items) or [""]
    return f"{', '.join(first)} {last} {final}" if first else final


def capital(text: str) -> str:
    return text[:1].upper() + text[1:]


def mid_sentence(name: str) -> str:
    """
    >>> mid_sentence("Age and sex"), mid_sentence("APOE and age")
    ('age and sex', 'APOE and age')
    """
    return name if name[1:2].isupper() else name[:1].lower() + name[1:]


def _columns(columns: Iterable[str]) -> str:
    names = list(columns)
    return in_words(names) if len(names) <= _MOST_COLUMNS else f"{len(names)} columns of the table"


def _named(plan: Plan, experiment: Experiment) -> tuple[str, str]:
    method, roi = plan.method(experiment.method), plan.settings.roi
    regions = in_words(roi) if len(roi) <= 2 else "chosen regions"
    volume = f"{in_words(_ADJECTIVES.get(name, name) for name in roi) if len(roi) <= 2 else 'regional'} volume"
    words = {"roi": regions, "volume": volume, "columns": _columns(experiment.columns)}
    if experiment.method in _METHODS:
        name, sentence = (text.format(**words) for text in _METHODS[experiment.method])
    else:
        name, sentence = experiment.method, (type(method).__doc__ or "A method from another package.").split("\n")[0]
    if experiment.method == "clinical" and not any(other.channels for other in plan.experiments):
        name = "Combined model"
    several = len({tuple(other.maps) for other in plan.experiments if other.maps}) > 1
    details = [experiment.variant, "+".join(experiment.maps) * (several and not method.baseline)]
    if experiment.fusion in _FUSIONS and experiment.method != "ensemble":
        way, how = _FUSIONS["histogram" if "_histogram" in experiment.name else experiment.fusion]
        details, sentence = [*details, way], sentence + how
    name += f" ({', '.join(filter(None, details))})" * any(details)
    if experiment.columns and experiment.channels:
        name, sentence = f"{name} + clinical", f"{sentence} It also reads {words['columns']}."
    return capital(name), sentence


def method_table(plan: Plan) -> pd.DataFrame:
    """A row an experiment: its readable ``name``, whether it is a ``baseline``, and a sentence on it."""
    rows = [(e.name, *_named(plan, e), plan.method(e.method).baseline) for e in plan.experiments]
    table = pd.DataFrame(rows, columns=["experiment", "name", "description", "baseline"])
    table["name"] = table["name"].mask(table["name"].duplicated(keep=False), table["name"] + ": " + table["experiment"])
    return table


def task_title(target: Target) -> str:
    """
    >>> task_title(Target("CN-vs-MCI+AD"))
    'CN vs MCI+AD'
    """
    return target.outcome or " vs ".join(target.classes)


def _spelt(diagnoses: Iterable[str], last: str) -> str:
    return in_words((f"{_DIAGNOSES[name]} ({name})" if name in _DIAGNOSES else name for name in diagnoses), last)


def question(plan: Plan) -> str:
    modalities = dict.fromkeys(modality_of(name) for experiment in plan.experiments for name in experiment.maps)
    means = in_words((_MODALITIES.get(name, name) for name in modalities), "or") or "the table's columns"
    settings, target = plan.settings, plan.targets[0]
    if target.outcome:
        return f"Can {means} predict {target.outcome}?"
    if settings.conversion:
        start, end = settings.conversion
        return f"Can {means} predict who goes from {start} to {end} within {settings.horizon_months} months?"
    if len(plan.targets) == 1 and len(target.classes) == 2:
        reference, positive = (_spelt(pool, "or") for pool in target.pools.values())
        return f"Can {means} tell {positive} from {reference}?"
    everyone = dict.fromkeys(name for own in plan.targets for name in own.diagnoses)
    ordered = sorted(everyone, key=[*_DIAGNOSES, *everyone].index)
    return f"Can {means} tell apart {_spelt(ordered, 'and')}?"
