"""From BIDS files to one corrected series, against a head whose field is known."""

import json
from functools import cache

import nibabel as nib
import numpy as np
import pytest
from nibabel.orientations import axcodes2ornt, io_orientation, ornt_transform
from scipy import ndimage

from nipype_adsig.bids.acquisition.diffusion_runs import tensor_inputs, with_joined_runs
from nipype_adsig.bids.scans import Companions, scan_of
from nipype_adsig.imaging.diffusion.geometry.encoding import DIRECTIONS, Encoding, read_encoding
from nipype_adsig.imaging.diffusion.geometry.joining import Run, join_and_correct
from nipype_adsig.imaging.diffusion.geometry.susceptibility import View, field_from_fieldmaps, measured_field
from nipype_adsig.imaging.diffusion.geometry.unwarping import undistorted
from nipype_adsig.imaging.diffusion.gradients import Gradients, read_gradients, to_world
from nipype_adsig.imaging.diffusion.mask import mask_brain
from nipype_adsig.imaging.grids import Grid, resample, shrink, to_ras, values
from nipype_adsig.imaging.images import load_image
from nipype_adsig.imaging.templates import load_brain_mask, load_template
from nipype_adsig.settings import Settings
from nipype_adsig.simulate.artefacts import Distortion, off_resonance

# Noise and interpolation leave an error of about 0.02.
CLOSE = 0.03
GRID = Grid.box((-85, -120, -70), (85, 90, 85), 5.0)
READOUT, ECHO_TIMES = 0.02, (0.00492, 0.00984)
SIX = np.array([[1, 1, 0], [1, -1, 0], [1, 0, 1], [1, 0, -1], [0, 1, 1], [0, 1, -1]]) / np.sqrt(2)


@cache
def truth():
    """On ``GRID``: the brain, its T1-like and b0 signal, its diffusivity, and the field in Hz."""
    t1w, brain = (resample(shrink(to_ras(image), 4.0), GRID) for image in (load_template(), load_brain_mask()))
    t1w /= np.percentile(t1w[brain > 0.9], 95)
    level = t1w / np.maximum(brain, 0.01)
    return {
        "brain": brain > 0.9,
        "t1w": 800 * t1w,
        "b0": brain * np.interp(level, [0.35, 0.75, 1], [1000, 520, 380]),
        "md": np.interp(level, [0.35, 0.75], [2e-3, 0.8e-3]),
        "hertz": off_resonance(GRID.points(), np.random.default_rng(0)).reshape(GRID.shape),
    }


def stored(data, axes="RAS"):
    image = GRID.image(np.asarray(data, np.float32))
    return image.as_reoriented(ornt_transform(io_orientation(GRID.affine), axcodes2ornt(axes)))


def distorted(data, direction, axes="RAS", readout=READOUT, shift=(0, 0, 0)):
    """As BIDS has it: a positive offset moves signal towards the higher indices of ``j``, and the lower of ``j-``."""
    moved = (ndimage.shift(each, shift, order=1, mode="nearest") for each in (data, truth()["hertz"]))
    volume, hertz = (values(stored(each, axes)).swapaxes(1, "ijk".index(direction[0])) for each in moved)
    voxels = hertz * readout * (-1 if direction.endswith("-") else 1)
    return Distortion(voxels)(volume).swapaxes(1, "ijk".index(direction[0]))


def error(volume, bval=0):
    """The root mean square difference from the undistorted head, as a share of its signal."""
    wanted = (truth()["b0"] * np.exp(-bval * truth()["md"]))[truth()["brain"]]
    return np.sqrt(np.mean((volume[truth()["brain"]] - wanted) ** 2)) / wanted.mean()


class Scanner:
    """Writes one person's BIDS files, with their voxels in the order ``axes``."""

    def __init__(self, root, axes="RAS"):
        self.root, self.axes, self.rng = root, axes, np.random.default_rng(0)

    def save(self, name, data, sidecar):
        path = self.root / "sub-1" / ("dwi" if name.endswith("dwi") else "fmap") / f"sub-1_{name}.nii"
        path.parent.mkdir(parents=True, exist_ok=True)
        nib.save(nib.Nifti1Image(data.astype(np.float32), stored(truth()["b0"], self.axes).affine), path)
        path.with_suffix(".json").write_text(json.dumps({k: v for k, v in sidecar.items() if v is not None}))
        return path

    def run(self, name, direction, b=1000, bvecs=SIX, b0s=1, gain=1.0, readout=READOUT, shift=(0, 0, 0), **sidecar):
        """``shift`` is where the head lies, in voxels; ``sidecar`` overrules what is true."""
        bvals = [0] * b0s + [b] * len(bvecs)
        shells = {
            bval: distorted(truth()["b0"] * np.exp(-bval * truth()["md"]), direction, self.axes, readout, shift)
            for bval in set(bvals)
        }
        series = np.stack([shells[bval] for bval in bvals], axis=3)
        series = gain * np.abs(series + self.rng.normal(0, 3, series.shape))
        path = self.save(name, series, {"PhaseEncodingDirection": direction, "TotalReadoutTime": readout} | sidecar)
        if len(bvecs):
            np.savetxt(path.with_suffix(".bval"), [bvals])
            np.savetxt(path.with_suffix(".bvec"), np.vstack([np.zeros((b0s, 3)), bvecs]).T)

    def fieldmap(self, kind="phasediff", magnitude=True, sign=1, **link):
        """``link`` is how it names its run; by default as the first releases of BIDS did."""
        link = link or {"IntendedFor": "dwi/sub-1_dwi.nii"}
        t1w, hertz = (values(stored(truth()[name], self.axes)) for name in ("t1w", "hertz"))
        noise = self.rng.normal(0, 3, (2, 2, *t1w.shape))
        echoes = [
            t1w * np.exp(2j * np.pi * sign * hertz * time) + real + 1j * imaginary
            for time, (real, imaginary) in zip(ECHO_TIMES, noise, strict=True)
        ]
        if kind == "phasediff":  # In Siemens' twelve bits.
            phase = np.rint(np.angle(echoes[1] * echoes[0].conj()) / np.pi * 4096)
            self.save(kind, phase, {"EchoTime1": ECHO_TIMES[0], "EchoTime2": ECHO_TIMES[1], **link})
        elif kind == "phases":
            for number, (echo, time) in enumerate(zip(echoes, ECHO_TIMES, strict=True), 1):
                self.save(f"phase{number}", np.angle(echo), {"EchoTime": time, "Units": "rad", **link})
        else:
            self.save("fieldmap", hertz * (t1w > 0) * {"Hz": 1, "rad/s": 2 * np.pi}[kind], {"Units": kind, **link})
        if magnitude:
            self.save("magnitude1" if kind.startswith("phase") else "magnitude", np.abs(echoes[0]), {})

    def sessions(self, **options):
        """The inputs of the tensor workflow, for each scan that a study would make of these files."""
        small = Companions(self.root)
        found = [
            scan_of(path, "dwi", {"dwi": str(path)} | small.gradients(path), small.of(path))
            for path in sorted(self.root.glob("sub-1/dwi/*.nii"))
        ]
        return [tensor_inputs(scan) for scan in with_joined_runs(self.root, found, Settings(**options))]


@pytest.fixture
def scanner(tmp_path):
    return Scanner(tmp_path)


def read_run(source):
    series = load_image(source["dwi_file"], ndim=4)
    bvals, bvecs = read_gradients(source["bval_file"], source["bvec_file"], series.shape[3], partial=True)
    encoding = read_encoding(source["metadata"], Grid.of(series))
    mask = ndimage.binary_dilation(truth()["brain"])
    return Run(to_ras(series), Gradients(bvals, to_world(bvecs, series.affine)), mask, encoding, source["dwi_file"])


def corrected(scanner, **options):
    (session,) = scanner.sessions(**options)
    runs = [read_run(source) for source in [session, *session.get("further_runs", [])]]
    series, gradients, quality = join_and_correct(runs, session.get("fieldmaps", []), correct_motion=False, **options)
    return values(series), gradients.bvals, quality


def worst(series, bvals):
    return max(error(series[..., index], bval) for index, bval in enumerate(bvals))


def test_without_a_field_map_the_scan_is_left_as_it_is(scanner):
    scanner.run("dwi", "j-")
    series, bvals, quality = corrected(scanner)
    assert quality == {"runs": 1, "distortion_correction": "none"}
    assert np.array_equal(series, values(load_image(scanner.root / "sub-1/dwi/sub-1_dwi.nii", ndim=4)))
    assert worst(series, bvals) > 3 * CLOSE


def test_a_reversed_run_is_corrected_levelled_and_joined_although_the_head_moved(scanner):
    scanner.run("dir-AP_dwi", "j-")
    scanner.run("dir-PA_dwi", "j", gain=0.6, shift=(1, 0, -1))
    series, bvals, quality = corrected(scanner)
    assert (quality["runs"], quality["distortion_correction"], len(bvals)) == (2, "opposite-polarity", 14)
    assert worst(series, bvals) < CLOSE and "flags" not in quality


@pytest.mark.parametrize(
    ("name", "axes", "direction", "link"),
    [
        ("acq-b0_dir-PA_dwi", "LAS", "j", {}),
        ("dir-PA_epi", "PSR", "i", {"IntendedFor": ["bids::sub-1/dwi/sub-1_dwi.nii"]}),
        ("dir-PA_epi", "LIA", "k", {"B0FieldIdentifier": "pepolar", "readout": 0.012}),
    ],
)
def test_a_reversed_b0_corrects_the_run_and_stays_out_of_the_fit(tmp_path, name, axes, direction, link):
    scanner = Scanner(tmp_path, axes)
    scanner.run("dwi", direction + "-", B0FieldSource="pepolar" if "B0FieldIdentifier" in link else None)
    scanner.run(name, direction, bvecs=[], gain=1.5, **link)
    series, bvals, quality = corrected(scanner)
    assert (quality["distortion_correction"], len(bvals)) == ("opposite-polarity", 7)
    assert worst(series, bvals) < CLOSE and "flags" not in quality


def test_a_pair_of_field_maps_corrects_a_run_that_was_taken_elsewhere(scanner):
    scanner.run("dwi", "j")
    for label, direction in (("AP", "j-"), ("PA", "j")):
        link = {"IntendedFor": "dwi/sub-1_dwi.nii"}
        scanner.run(f"dir-{label}_epi", direction, bvecs=[], readout=0.015, shift=(1, 1, 0), **link)
    assert worst(*corrected(scanner)[:2]) < CLOSE


def test_the_images_give_a_polarity_that_the_sidecars_lack(scanner):
    for name, direction in (("run-1_dwi", "j-"), ("run-2_dwi", "j")):
        scanner.run(name, direction, PhaseEncodingDirection=None, TotalReadoutTime=None, PhaseEncodingAxis="j")
    assert worst(*corrected(scanner)[:2]) < CLOSE


def test_runs_that_are_only_said_to_be_opposite_get_no_field(scanner):
    scanner.run("run-1_dwi", "j-")
    scanner.run("run-2_dwi", "j-", PhaseEncodingDirection="j")
    quality = corrected(scanner)[2]
    assert (quality["runs"], quality["distortion_correction"]) == (2, "none")
    assert "the same distortion, against their sidecars" in quality["flags"]


@pytest.mark.parametrize("axes", ["RAS", "LAS", "PSR", "ILA"])
def test_a_measured_field_has_the_right_sign_for_every_direction(tmp_path, axes):
    """Before the field is judged, which would put a wrong sign right."""
    scanner = Scanner(tmp_path, axes)
    scanner.run("dwi", "j")
    scanner.fieldmap(magnitude=False)
    (session,), grid = scanner.sessions(), Grid.of(stored(truth()["b0"], axes))
    for direction in DIRECTIONS:
        b0 = to_ras(grid.image(distorted(truth()["b0"], direction, axes)))
        view = View(b0, read_encoding(session["metadata"] | {"PhaseEncodingDirection": direction}, grid), "b0")
        field = measured_field(view, session["fieldmaps"][0]).field
        assert error(values(undistorted(b0, field.image, field.reach))) < 0.4 * error(values(b0)), direction


@pytest.mark.parametrize("kind", ["phasediff", "phases", "Hz", "rad/s"])
def test_every_kind_of_measured_field_corrects_the_run(scanner, kind):
    scanner.run("dwi", "j-", B0FieldSource="gre")
    scanner.fieldmap(kind, magnitude=kind == "phasediff", B0FieldIdentifier="gre")
    series, bvals, quality = corrected(scanner)
    assert quality["distortion_correction"] == "field-map"
    assert worst(series, bvals) < CLOSE and "flags" not in quality


@pytest.mark.parametrize("source", ["magnitude", "no magnitude", "pair"])
def test_a_wrong_polarity_is_found_out_whatever_the_source(scanner, source):
    scanner.run("dwi", "j-", PhaseEncodingDirection="j")
    if source == "pair":
        for label, direction in (("AP", "j-"), ("PA", "j")):
            scanner.run(f"dir-{label}_epi", direction, bvecs=[], IntendedFor="dwi/sub-1_dwi.nii")
    else:
        scanner.fieldmap(magnitude=source == "magnitude")
    series, bvals, quality = corrected(scanner)
    assert worst(series, bvals) < CLOSE and "sign reversed" in quality["flags"]


@pytest.mark.parametrize(
    ("sidecar", "cause"),
    [
        ({"TotalReadoutTime": None}, "TotalReadoutTime"),
        ({"TotalReadoutTime": 10 * READOUT}, "units or times must be wrong"),
        ({"TotalReadoutTime": 2 * READOUT}, "its magnitude image"),
    ],
)
def test_a_field_that_cannot_be_scaled_is_named_and_not_used(scanner, sidecar, cause):
    scanner.run("dwi", "j-", **sidecar)
    scanner.fieldmap()
    quality = corrected(scanner)[2]
    assert quality["distortion_correction"] == "none"
    assert "sub-1_phasediff.nii" in quality["flags"] and cause in quality["flags"]


def test_a_map_in_hertz_that_wraps_is_unwrapped(scanner):
    scanner.run("dwi", "j-")
    hertz = truth()["hertz"]
    turn = 1.2 * np.abs(hertz[truth()["brain"]]).max()
    wrapped = (hertz + turn / 2) % turn - turn / 2
    scanner.save("fieldmap", wrapped, {"Units": "Hz", "IntendedFor": "dwi/sub-1_dwi.nii"})
    series, bvals, quality = corrected(scanner)
    assert worst(series, bvals) < CLOSE and "flags" not in quality


@pytest.mark.parametrize(("other", "used"), [("sub-canon/ses-PA", True), ("sub-prisma/ses-roll", False)])
def test_a_reversed_b0_must_be_of_the_same_head(real_data, other, used):
    own, reverse = (
        next(real_data.glob(f"diffusion-repeats/{each}/dwi/*.nii.gz")) for each in ("sub-canon/ses-AP", other)
    )
    series = to_ras(load_image(own, 4))
    mask = mask_brain(series, read_gradients(*(str(own).replace("nii.gz", end) for end in ("bval", "bvec")), 13))
    view = View(series.slicer[..., 0], Encoding(np.array([0, -1.0, 0]), True), "b0")
    fieldmap = {"kind": "epi", "epi_file": str(reverse), "metadata": {"PhaseEncodingDirection": "j"}}
    flags = []
    field = field_from_fieldmaps(view, [fieldmap], Grid.of(series).image(mask), flags)
    assert (field is not None, any("another brain" in flag for flag in flags)) == (used, not used)


def test_shells_in_separate_files_are_levelled_and_the_high_one_is_left_out(scanner):
    for b, gain in ((1000, 1.0), (2500, 2.0), (500, 0.5)):
        scanner.run(f"acq-b{b}_dwi", "j-", b=b, gain=gain, readout=0.0)
    series, bvals, _ = corrected(scanner)
    assert set(bvals) == {0, 500, 1000}
    assert worst(series, bvals) < CLOSE


def test_a_run_without_b0_is_levelled_by_its_shell(scanner):
    scanner.run("run-1_dwi", "j-", bvecs=SIX[:3], readout=0.0)
    scanner.run("run-2_dwi", "j-", bvecs=SIX[3:], b0s=0, gain=1.4, readout=0.0)
    series, bvals, quality = corrected(scanner)
    assert len(bvals) == 7 and worst(series, bvals) < CLOSE and "flags" not in quality


def test_other_directions_without_a_b0_are_not_taken_for_the_other_polarity(real_data):
    stem = real_data / "diffusion/sub-toshiba/dwi/sub-toshiba_acq-axial_dwi"
    files = {"dwi_file": f"{stem}.nii.gz", "bval_file": f"{stem}.bval", "bvec_file": f"{stem}.bvec"}
    series, gradients = read_run(files | {"metadata": {}})[:2]
    mask = mask_brain(series, gradients)
    early = np.arange(series.shape[3]) < 7
    runs = [Run(Grid.of(series).image(values(series)[..., own]), gradients.only(own), mask) for own in (early, ~early)]
    quality = join_and_correct(runs, correct_motion=False).quality
    assert (quality["runs"], quality["distortion_correction"]) == (2, "none")


@pytest.mark.parametrize("change", [np.eye(3), np.diag([-1, -1, 1]), np.eye(3)[[1, 0, 2]]])
def test_a_table_with_other_axes_is_turned_to_the_first_runs(change):
    fibres = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(*GRID.shape, 3)), 2, axes=(0, 1, 2))
    fibres /= np.linalg.norm(fibres, axis=3, keepdims=True)
    table = Gradients(np.r_[0.0, [1000] * 6], np.vstack([np.zeros(3), SIX]))
    series = truth()["b0"][..., None] * np.exp(-table.bvals * (0.5e-3 + 1e-3 * (fibres @ table.bvecs.T) ** 2))
    tables = [table, table._replace(bvecs=table.bvecs @ change)]
    runs = [Run(stored(series), each, truth()["brain"], Encoding(np.array([0, 1.0, 0]))) for each in tables]
    _, gradients, quality = join_and_correct(runs, correct_motion=False)
    assert np.abs(np.sum(gradients.bvecs[8:] * SIX, axis=1)).min() > 0.999
    assert ("flags" in quality) != np.array_equal(change, np.eye(3))


def test_motion_and_distortion_that_cancel_leave_the_volume_sharp(scanner):
    """Two resamplings, half a voxel each, would blur it."""
    scanner.run("dwi", "j")
    hertz = 25 + 1e-3 * np.indices(GRID.shape)[0]
    scanner.save("fieldmap", hertz, {"Units": "Hz", "IntendedFor": "dwi/sub-1_dwi.nii"})
    (session,) = scanner.sessions()
    run, motion = read_run(session), np.tile(np.eye(4), (7, 1, 1))
    motion[1:, 1, 3] = -2.5
    before = values(run.series).copy()
    after = values(join_and_correct([run._replace(motion=motion)], session["fieldmaps"]).series)
    change = np.abs(after - before)[truth()["brain"]].mean(axis=0) / before[truth()["brain"]].mean(axis=0)
    assert change[0] > 0.02 and change[1:].max() < 0.001
