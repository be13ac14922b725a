"""Interfaces that mine association rules from a table, and apply them to another."""

from pathlib import Path
from typing import Any

from nipype.interfaces.base import File, TraitedSpec, traits

from nipype_adsig.interfaces.base import InputSpec, Interface
from nipype_adsig.settings import Settings, load_settings


class _TableInputSpec(InputSpec):
    table_file = File(exists=True, mandatory=True, desc="TSV, CSV or Excel, a row a visit")
    id_column = traits.Str("participant_id", usedefault=True, desc="the column of people's ids")


class MineRulesInputSpec(_TableInputSpec):
    label_column = traits.Str("diagnosis", usedefault=True, desc="the column of diagnoses")
    label_map = traits.List(traits.Str, usedefault=True, desc="VALUE=CLASS pairs")
    columns = traits.List(traits.Str, usedefault=True, desc="names or patterns; by default the brain measures")
    task = traits.Str("CN-vs-AD", usedefault=True, desc="the classes that rules end in")
    method_settings = traits.Dict(traits.Str, usedefault=True, desc="as under [rules] in TOML")
    seed = traits.Int(0, usedefault=True, desc="seed of SMOTE and the inner folds")


class MineRulesOutputSpec(TraitedSpec):
    rules_file = File(exists=True, desc="TSV of the rules in words, with support, confidence and lift")
    model_file = File(exists=True, desc="for ApplyRules or adsig predict")


class MineRules(Interface):
    """Mine rules from all of a table's labelled rows. For an honest score of them, run ``adsig table``.

    Examples
    --------
    >>> mine = MineRules(label_column="CDR", label_map=["0=CN", "0.5=MCI", "1=AD"], task="CN-vs-MCI+AD")
    """

    input_spec = MineRulesInputSpec
    output_spec = MineRulesOutputSpec

    def _compute(self, folder: Path) -> dict[str, Any]:
        from nipype_adsig.report.card import complete_model, training_card
        from nipype_adsig.study.cohort.assembly import assemble_cohort
        from nipype_adsig.study.evaluation.task_data import TaskData
        from nipype_adsig.study.models.model import model_name, store_model
        from nipype_adsig.study.planning.table import plan_table

        given = self.inputs.get_traitsfree()
        options = {name: given[name] for name in ("id_column", "label_column", "label_map", "columns", "task", "seed")}
        settings = load_settings(
            method=["rules"], folds=3, sessions="all", method_settings={"rules": given["method_settings"]}, **options
        )
        cohort = assemble_cohort(plan_table(Path(given["table_file"]), folder, settings), [])
        file = folder / model_name("rules", cohort.tasks[0])
        store_model(data := TaskData(cohort, cohort.tasks[0], cohort.experiment("rules")), file)
        complete_model(file, data, data.experiment, training_card(data))
        return {"rules_file": str(next(folder.glob("*_rules.tsv"))), "model_file": str(file)}


class ApplyRulesInputSpec(_TableInputSpec):
    model_file = File(exists=True, mandatory=True, desc="from MineRules, or any model of adsig table")


class ApplyRulesOutputSpec(TraitedSpec):
    predictions_file = File(exists=True, desc="TSV with a row a visit: class, probabilities and flags")


class ApplyRules(Interface):
    """Classify a table's rows.

    Examples
    --------
    >>> from nipype import Node, Workflow
    >>> first, second = Node(MineRules(), "mine"), Node(ApplyRules(), "apply")
    >>> Workflow("lab").connect([(first, second, [("model_file", "model_file")])])
    """

    input_spec = ApplyRulesInputSpec
    output_spec = ApplyRulesOutputSpec

    def _compute(self, folder: Path) -> dict[str, Any]:
        from nipype_adsig.report.pages.predictions import publish_predictions, usable_or_withdrawn
        from nipype_adsig.study.models.classifying import classify
        from nipype_adsig.study.models.model import load_model
        from nipype_adsig.study.prediction import plan_prediction

        model = Path(self.inputs.model_file)
        settings = Settings(id_column=self.inputs.id_column)
        plan = plan_prediction(model, Path(self.inputs.table_file), folder / "predictions", settings)
        plan.describe_output()
        cohort = usable_or_withdrawn(plan, [])
        table, incomparable = classify(load_model(model), cohort, cohort.members)
        return {"predictions_file": publish_predictions(cohort, table, incomparable)}
