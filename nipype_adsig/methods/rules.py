"""Association rules on a table's columns, or on regional image values."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, ClassVar

import numpy as np
from pydantic import Field
from sklearn.base import BaseEstimator

from nipype_adsig.descriptors.scan import ScanImages
from nipype_adsig.learning.corrections.steps import listed
from nipype_adsig.learning.encoders import NamedValues
from nipype_adsig.learning.rules import MOST_ATTRIBUTES, MOST_CONDITIONS, RuleClassifier
from nipype_adsig.methods.base import Channel, Exhibit, Experiment, Method, Training, channel_column
from nipype_adsig.methods.explain.rules import rule_table
from nipype_adsig.settings import Settings
from nipype_adsig.tables.io import write_table

SHOWN_A_CLASS = 8


def _regional_values(scan: ScanImages, name: str) -> dict[str, float]:
    ending = "_mm3" if name == "T1w" else f"_{name}"
    own = {f"{region.part_name(side)}{ending}" for region, side, _ in scan.described.parts} | {f"head_size{ending}"}
    # A PET scan's regions lie all over the cortex, so there all of them count.
    wanted = [key for key in scan.measures if key.endswith(ending) and (name == "SUVR" or key in own)]
    values = {key: scan.measures[key] for key in wanted}
    for side, labels in ({} if values else scan.sides()).items():  # A shared region has no volume of its own.
        box = scan.box(labels, margin_mm=0)
        inside = scan.windowed(name, box, order=1)[scan.mask(labels, box)]
        values |= {f"{side or 'middle'}_{name}_mean": inside.mean(), f"{side or 'middle'}_{name}_sd": inside.std()}
    return values


class Rules(Method):
    name: ClassVar = "rules"
    paper_maps: ClassVar = ("FA", "MD", "RD")
    takes_tables: ClassVar = True
    estimator_classes: ClassVar = (NamedValues, RuleClassifier)
    references: ClassVar = {
        "smote": "Chawla NV, et al. SMOTE: synthetic minority over-sampling technique. J Artif Intell Res 2002;16:321.",
        "apriori": "Agrawal R, Srikant R. Fast algorithms for mining association rules. Proc VLDB 1994:487.",
    }

    attributes: tuple[Annotated[int, Field(ge=1, le=MOST_ATTRIBUTES)], ...] = Field((6, 12), min_length=1)
    min_confidence: tuple[Annotated[float, Field(gt=0, le=1)], ...] = Field((0.6, 0.75), min_length=1)
    min_support: float = Field(0.05, gt=0, le=1)
    max_conditions: int = Field(2, ge=1, le=MOST_CONDITIONS)

    def prepare(self, settings: Settings) -> str | None:
        return (
            "rules is its own classifier: --classifier applies to the other methods." if settings.classifier else None
        )

    def extraction_settings(self) -> dict[str, Any]:
        return {}

    def experiments(self, maps: Sequence[str], settings: Settings) -> list[Experiment]:
        """Scores help to make a diagnosis, so images with columns always run beside images alone."""
        alone = Experiment(
            name="_".join(filter(None, [self.name, "+".join(maps)])),
            method=self.name,
            channels=tuple((name,) for name in maps),
            fusion="feature" if len(maps) > 1 else "none",
        )
        name = f"{alone.name}_clinical" if maps else alone.name
        with_columns = alone.model_copy(update={"name": name, "columns": tuple(settings.columns)})
        experiments = [alone] if maps else []
        if settings.columns:
            experiments.append(with_columns)
        return experiments

    def extract(self, scan: ScanImages, channel: Channel) -> dict[str, np.ndarray]:
        values = _regional_values(scan, channel[0])
        return {"features": np.array(list(values.values()), dtype=float), "names": np.array(list(values))}

    def estimator(self, experiment: Experiment, settings: Settings) -> BaseEstimator:
        regional = [(channel_column(channel), channel_column(channel, "names")) for channel in experiment.channels]
        rules = RuleClassifier(
            min_support=self.min_support, max_conditions=self.max_conditions, random_state=settings.seed
        )
        grid = {"attributes": list(self.attributes), "min_confidence": list(self.min_confidence)}
        return self.tuned(settings, [NamedValues(experiment.columns, regional)], classifier=rules, grid=grid)

    def describe(self, experiments: Sequence[Experiment], settings: Settings) -> str:
        fullest = experiments[-1]
        sources = [f"regional values of {', '.join(fullest.maps)}"] if fullest.maps else []
        if fullest.columns:
            sources.append(listed(fullest.columns))
        return (
            f"For rules, the attributes with the highest Fisher scores among {' and '.join(sources)} were balanced "
            "with SMOTE [@smote] and cut into tertiles. Association rules that end in a class, with up to "
            f"{self.max_conditions} conditions and a support of {self.min_support:g} or more, were mined with Apriori "
            "[@apriori], and a person went to the class whose share of rules met most exceeded its threshold. "
            "The inner folds chose the number of attributes and the minimum confidence."
        )

    def explain(self, experiment: Experiment, fitted: Any, training: Training, stem: Path) -> list[Exhibit]:
        table = rule_table(fitted, training)
        file = stem.with_name(f"{stem.name}_rules.tsv")
        write_table(file, table)
        caption = (
            f"The strongest of {len(table)} rules ({file.name}). Support, confidence and lift are counted on the real "
            "training people, so they flatter the rules."
        )
        if fitted.confounds_ is not None:
            caption += " Corrected values are given as for a training person of average covariates."
        return [Exhibit(caption=caption, table=table.groupby("then").head(SHOWN_A_CLASS).to_dict("records"))]
