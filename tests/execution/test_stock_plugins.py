"""A study as a sub-workflow under nipype's own plugins; test_slurm.py has the SLURM one."""

import pytest

from nipype_adsig.workflows.study import init_study_wf


@pytest.mark.parametrize("plugin", ["Linear", "MultiProc"])
def test_a_study_runs_inside_another_workflow(scanned, reference, host_of, plugin):
    host = host_of(init_study_wf(scanned.plan()))
    nodes = {node.name: node for node in host.run(plugin, {"n_procs": 1})}
    assert nodes["after"].result.outputs.out == [str(scanned.out / "report.html")]
    assert scanned.predictions() == reference.predictions()


def test_running_the_same_workflow_again_sees_a_changed_scan(scanned, reference, host_of):
    host = host_of(init_study_wf(scanned.plan()))
    host.run("Linear")
    scanned.swap_scans()
    host.run("Linear")
    assert scanned.predictions() != reference.predictions()
