import pytest

from nipype_adsig.errors import InputError
from nipype_adsig.workflows.fsl import require_fsl
from nipype_adsig.workflows.fsl.installation import PROGRAMS, has_eddy, has_first


def test_a_whole_installation_gives_its_version(install):
    install()
    assert require_fsl() == "6.0.7"


def test_without_fsldir(no_fsl):
    with pytest.raises(InputError, match="FSLDIR is not set"):
        require_fsl()
    assert not has_eddy() and not has_first()


def test_fsldir_names_another_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("FSLDIR", str(tmp_path))
    with pytest.raises(InputError, match="no etc/fslversion"):
        require_fsl()


def test_missing_programs_are_named(install):
    install(programs=set(PROGRAMS) - {"fnirt", "invwarp"})
    with pytest.raises(InputError, match=r"lacks fnirt, invwarp$"):
        require_fsl()


def test_programs_that_are_not_on_the_path(install, monkeypatch):
    install()
    monkeypatch.setenv("PATH", "")
    with pytest.raises(InputError, match=r"add .*/fsl/bin to PATH"):
        require_fsl()


def test_first_needs_its_models(install):
    folder = install(run_first_all="")
    assert has_first()
    (folder / "data/first/models_336_bin").rmdir()
    assert not has_first()
