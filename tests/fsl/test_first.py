"""FIRST's outputs and failures, with a stand-in script."""

import shutil

import nibabel as nib
import numpy as np
import pytest

from nipype_adsig.workflows import fsl

RESULT = "segmented_all_fast_firstseg.nii.gz"
WHOLE = np.array([0, 0, 0, 0, 17, 18, 53, 54], np.int16).reshape(2, 2, 2)
STACKED = np.stack([WHOLE * (label == WHOLE) for label in (17, 53, 18, 54)], axis=3)


@pytest.fixture
def run_first(install, tmp_path):
    """Whether the node gives a segmentation, after a script in which ``$result`` puts ``labels`` in its place."""
    copy = shutil.which("cp")

    def run(script, labels=WHOLE):
        for name, data in (("brain", WHOLE), ("labels", labels)):
            nib.save(nib.Nifti1Image(data, np.eye(4)), tmp_path / f"{name}.nii.gz")
        install(run_first_all=f'result="{copy} {tmp_path}/labels.nii.gz {RESULT}"\n{script}')
        first = fsl.init_t1w_wf().get_node("first")
        first.inputs.in_file, first.base_dir = str(tmp_path / "brain.nii.gz"), str(tmp_path)
        return bool(first.run().outputs.segmentation_file)

    return run


def test_either_fsl_sub_is_told_to_work_here_on_one_core(run_first, monkeypatch):
    monkeypatch.setenv("FSLSUB_CONF", "/the/sites/own.yml")
    told = '[ "$config $FSLSUB_PARALLEL $FSLSUBALREADYRUN" = "method: shell 1 true" ]'
    assert run_first(f'read config < "$FSLSUB_CONF"; {told} && $result')


@pytest.mark.parametrize("script", ["exit 0", "exit 1", "exit 2", f": > {RESULT}"])
def test_a_failure_does_not_fail_the_job(run_first, script):
    assert not run_first(script)


@pytest.mark.parametrize(
    "labels", [STACKED, WHOLE * (WHOLE != 54), WHOLE + 100 * (WHOLE == 17), WHOLE[1:].repeat(3, 1)]
)
def test_a_half_finished_result_is_not_passed_on(run_first, labels):
    assert not run_first("$result", labels.astype(np.int16))
