import pytest

from nipype_adsig.imaging.images import load_image
from nipype_adsig.imaging.t1w.anatomy import preprocess_t1w


@pytest.fixture(scope="session")
def atrophied_head(real_data):
    """The most atrophied real head, and its preprocessing."""
    image = load_image(real_data / "oasis-heads/sub-OASIS10179/anat/sub-OASIS10179_run-1_T1w.nii.gz")
    return image, preprocess_t1w(image)


@pytest.fixture(scope="session")
def tractor(real_data):
    """The files of a real diffusion scan, by the workflows' names for them."""
    stem = real_data / "diffusion/sub-tractor/dwi/sub-tractor_dwi"
    return {"dwi_file": f"{stem}.nii.gz", "bval_file": f"{stem}.bval", "bvec_file": f"{stem}.bvec"}


@pytest.fixture
def run_workflow(tmp_path):
    """Runs a workflow, and returns its nodes' outputs by name."""

    def run(workflow, **inputs):
        workflow.base_dir = str(tmp_path)
        workflow.config["execution"]["crashdump_dir"] = str(tmp_path)
        workflow.inputs.inputnode.trait_set(**inputs)
        nodes = workflow.run(plugin="Linear").nodes()
        return {name: path for node in nodes for name, path in node.result.outputs.get().items()}

    return run
