"""A whole study as one part of a lab's own workflow, here followed by a node that files the report.

python as_subworkflow.py BIDS_DIR OUT_DIR STUDY.toml [PLUGIN]
"""

import sys
from pathlib import Path

from nipype import DataSink, Node, Workflow

from nipype_adsig.settings import load_settings
from nipype_adsig.study.plan import plan_study
from nipype_adsig.workflows.study import init_study_wf


def build(bids_dir: Path, out_dir: Path, config: Path) -> Workflow:
    study = init_study_wf(plan_study(bids_dir, out_dir / "adsig", load_settings(config)))
    archive = Node(DataSink(base_directory=str(out_dir)), name="archive")

    workflow = Workflow("lab", base_dir=out_dir / "work")
    workflow.config["execution"]["poll_sleep_duration"] = 0.2
    workflow.connect(study, "outputnode.report_file", archive, "reports")
    return workflow


if __name__ == "__main__":
    build(*(Path(argument).absolute() for argument in sys.argv[1:4])).run(*sys.argv[4:])
