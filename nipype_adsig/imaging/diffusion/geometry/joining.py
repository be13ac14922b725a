"""From a session's runs to one series, corrected for motion, eddy currents and distortion in one resampling."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import nibabel as nib
import numpy as np
from nibabel.affines import apply_affine
from scipy import ndimage

from nipype_adsig.errors import UnusableScanError
from nipype_adsig.imaging.affine import register_points
from nipype_adsig.imaging.diffusion.geometry.encoding import NOT_CORRECTED, Encoding, Fieldmap, crossed, opposite
from nipype_adsig.imaging.diffusion.geometry.field_check import Field, checked_field, displacement_mm, locate
from nipype_adsig.imaging.diffusion.geometry.polarities import Echo
from nipype_adsig.imaging.diffusion.geometry.susceptibility import (
    View,
    field_from_fieldmaps,
    find_reversal,
    relative_reach,
    reversed_field,
)
from nipype_adsig.imaging.diffusion.geometry.table_axes import Located, agreeing_bvecs
from nipype_adsig.imaging.diffusion.geometry.unwarping import Distortion, covered, points_around, undistorted, unwarp
from nipype_adsig.imaging.diffusion.gradients import Gradients, is_whole, joined, tensor_terms
from nipype_adsig.imaging.diffusion.motion import estimate_motion, motion_measures, rotate_bvecs, undo_motion
from nipype_adsig.imaging.diffusion.shells import fitted_volumes
from nipype_adsig.imaging.gate import Quality, flagged
from nipype_adsig.imaging.grids import Grid, resample, sample, shrink, smooth, values

# The correlation below which an aligned run cannot be of the same head.
_LEAST_LIKENESS = 0.75
_MOST_AVERAGED = 24


class Run(NamedTuple):
    """A series in RAS order with its gradients in RAS and its brain mask; ``motion`` if that is estimated already."""

    series: nib.Nifti1Image
    gradients: Gradients
    mask: np.ndarray
    encoding: Encoding = Encoding()
    name: str = "a run"
    motion: np.ndarray | None = None


class Corrected(NamedTuple):
    series: nib.Nifti1Image
    gradients: Gradients
    quality: Quality


@dataclass(eq=False)
class Part:
    """A run and what is known of it so far. ``position`` takes the head from the first run to this one."""

    run: Run
    motion: np.ndarray
    position: np.ndarray
    reach: np.ndarray
    views: dict[bool, View]
    reverse: bool = False

    @classmethod
    def of(cls, run: Run, correct_motion: bool) -> "Part":
        motion = np.tile(np.eye(4), (run.series.shape[3], 1, 1))
        if correct_motion:
            motion = estimate_motion(run.series, run.gradients, run.mask) if run.motion is None else run.motion
        return cls(run, motion, np.eye(4), np.zeros(3), {})

    @property
    def lacks_b0(self) -> bool:
        return bool(self.run.gradients.weighted.all())

    def volume(self, index: int | np.integer) -> nib.Nifti1Image:
        return Grid.of(self.run.series).image(values(self.run.series)[..., index])

    def _mean(self, weighted: bool) -> View:
        indices = np.flatnonzero(self.run.gradients.weighted == weighted)
        indices = indices[:: 1 + (len(indices) - 1) // _MOST_AVERAGED]
        grid = Grid.of(shrink(self.volume(0), 2.0))
        order = 1 if len(indices) > 5 else 2  # A few volumes would show the blur of linear interpolation.
        moved = (resample(shrink(self.volume(i), 2.0), grid.moved(self.motion[i]), order, "nearest") for i in indices)
        return View(grid.image(np.maximum(sum(moved), 0) / len(indices)), self.run.encoding, self.run.name, weighted)

    def view(self, weighted: bool) -> View:
        """The mean of its b0 or of its weighted volumes, still distorted."""
        if weighted not in self.views:
            self.views[weighted] = self._mean(weighted)
        return self.views[weighted]

    def distortion(self, field: Field | None, grid: Grid) -> Distortion | None:
        """On the first run's grid. The field moves with the head, but the encoding direction does not."""
        if field is None:
            return None
        return Distortion.of(field.image, grid, np.linalg.solve(self.position[:3, :3], self.reach))._replace(
            reach=self.reach
        )


def _selected(run: Run, used: np.ndarray) -> Run:
    if used.all():
        return run
    return run._replace(
        series=Grid.of(run.series).image(values(run.series)[..., used]),
        gradients=run.gradients.only(used),
        motion=None if run.motion is None else run.motion[used],
    )


def _volumes_to_fit(runs: Sequence[Run], free_water: bool) -> list[np.ndarray]:
    used = fitted_volumes(joined([run.gradients for run in runs]), free_water)
    return np.split(used, np.cumsum([run.series.shape[3] for run in runs])[:-1])


def _rough_place(first: Part, part: Part, points: np.ndarray) -> tuple[np.ndarray, float]:
    """The head's movement to a further run, distorted as both still are, and how alike they then look."""
    own, wanted = (smooth(each.view(part.lacks_b0).image, 4.0) for each in (part, first))
    return locate(Echo(own, np.zeros(3)), None, wanted, points)


def _match_axes(first: Part, part: Part, movement: np.ndarray, flags: list[str]) -> None:
    known = Located(*first.run[:2], first.motion)
    own = Located(*part.run[:2], part.motion @ movement)
    if (bvecs := agreeing_bvecs(known, own, first.run.mask)) is not None:
        part.run = part.run._replace(gradients=part.run.gradients._replace(bvecs=bvecs))
        flags.append(f"the b-vectors of {part.run.name} were turned to the axes of those of {first.run.name}")


def _find_field(
    parts: list[Part],
    fieldmaps: Sequence[Fieldmap],
    mask: nib.Nifti1Image,
    t1w: nib.Nifti1Image | None,
    wanted: bool,
    flags: list[str],
) -> Field | None:
    """Also settles which runs are of the opposite polarity to the first, and drops one that gives a false field."""
    first = parts[0]
    field = None
    for part in parts[1:]:
        view = first.view(part.lacks_b0)
        reversal = find_reversal(view, part.view(part.lacks_b0), mask)
        part.reverse = reversal is not None
        if reversal and wanted and field is None:
            try:
                field = checked_field(reversed_field(reversal, mask, part.run.name), view.image, mask, t1w, flags)
            except UnusableScanError as error:
                flags.append(f"a run was left out: {error}")
                parts.remove(part)
                continue
        if part.reverse != opposite(first.run.encoding, part.run.encoding) and part.run.encoding.signed:
            found = "opposite" if part.reverse else "the same"
            flags.append(f"{part.run.name} and {first.run.name} have {found} distortion, against their sidecars")
    if field is None and wanted and fieldmaps:
        field = field_from_fieldmaps(first.view(False), fieldmaps, mask, flags, t1w)
    if field is None:
        return None
    for part in parts:
        part.reach = relative_reach(field.reach, first.run.encoding, part.run.encoding, part.reverse)
    return field


def align(first: Part, part: Part, field: Field | None, points: np.ndarray, correct_motion: bool) -> None:
    """Find where the head was in a further run."""
    hertz = field.image if field else None
    grid = Grid.of(shrink(first.volume(0), 2.0))
    anatomy = undistorted(first.view(part.lacks_b0).image, hertz, first.reach)
    part.position, _ = locate(Echo(part.view(part.lacks_b0).image, part.reach), hertz, anatomy, points)
    weighted = part.run.gradients.weighted
    if correct_motion and weighted.any():
        # Each run's weighted volumes were matched to a b0 of another contrast; they match each other more closely.
        own = grid.image(unwarp(part.view(True).image, grid.moved(part.position), part.distortion(field, grid)))
        wanted = sample(smooth(undistorted(first.view(True).image, hertz, first.reach), 1.5), points)
        seen = Grid.of(part.run.series).contains(apply_affine(part.position, points))
        change, _ = register_points(smooth(own, 1.5), points[seen], wanted[seen], np.eye(4), "affine")
        part.motion = part.motion.copy()
        part.motion[weighted] = part.motion[weighted] @ part.position @ change @ np.linalg.inv(part.position)


def _gain(data: np.ndarray, bvals: np.ndarray, own: np.ndarray, first: np.ndarray, where: np.ndarray) -> float | None:
    """What brings a run to the first one's level: by their b0 volumes, or failing that by a shell that they share."""
    for b in np.unique(bvals[own]):
        shell = np.abs(bvals - b) <= 0.02 * b
        if (shell & first).any() and where.any():
            wanted, found = (
                np.median([data[..., i][where].mean() for i in np.flatnonzero(shell & run)]) for run in (first, own)
            )
            return float(wanted / found)
    return None


def _fill_unseen(data: np.ndarray, gradients: Gradients, owner: np.ndarray, seen: list[np.ndarray]) -> None:
    """Where a run did not reach, give its volumes what the other runs' tensor predicts, which leaves the fit theirs."""
    design = np.column_stack([np.ones(len(owner)), tensor_terms(gradients)])
    partly = ~np.all(seen, axis=0)
    voxels = np.argwhere(partly)
    patterns, which = np.unique(np.array([each[partly] for each in seen]).T, axis=0, return_inverse=True)
    for number, pattern in enumerate(patterns):
        known = pattern[owner]
        own = voxels[which.ravel() == number]
        determined = known.any() and np.linalg.matrix_rank(design[known], tol=0.02) == 7
        for batch in np.array_split(own, 1 + len(own) // 50_000):
            signal = data[tuple(batch.T)] * determined
            if determined:
                logs = np.log(np.maximum(signal[:, known], 1e-3 * signal.max(axis=1, keepdims=True) + 1e-12))
                predicted = logs @ (design[~known] @ np.linalg.pinv(design[known])).T
                signal[:, ~known] = np.exp(np.minimum(predicted, logs.max(axis=1, keepdims=True) + 0.5))
            data[tuple(batch.T)] = signal


def resampled(
    parts: list[Part], field: Field | None, flags: list[str], free_water: bool = False
) -> tuple[nib.Nifti1Image, Gradients]:
    """Empties ``parts``, so that each run's memory is freed once it is copied. A single run is overwritten."""
    grid = Grid.of(parts[0].run.series)
    core = ndimage.binary_erosion(parts[0].run.mask, iterations=2)
    used = _volumes_to_fit([part.run for part in parts], free_water)
    owner = np.repeat(np.arange(len(parts)), [each.sum() for each in used])
    in_place = len(parts) == 1 and used[0].all()
    data = values(parts[0].run.series) if in_place else np.empty((*grid.shape, len(owner)), np.float32, order="F")
    tables = []
    seen = []
    names = [part.run.name for part in parts]
    for number, own in enumerate(used):
        part = parts.pop(0)
        distortion = part.distortion(field, grid)
        matrices = part.motion[own] @ part.position
        for source, target, matrix in zip(np.flatnonzero(own), np.flatnonzero(owner == number), matrices, strict=True):
            data[..., target] = unwarp(part.volume(source), grid.moved(matrix), distortion, sharp=True)
        tables.append(Gradients(part.run.gradients.bvals[own], rotate_bvecs(part.run.gradients.bvecs[own], matrices)))
        seen.append(covered(Grid.of(part.run.series), grid.moved(part.position), distortion) | (number == 0))
    gradients = joined(tables)
    for number in np.unique(owner)[1:]:
        gain = _gain(data, gradients.bvals, owner == number, owner == 0, core & seen[number])
        if gain is None:
            flags.append(f"{names[number]} has no b0 by which to match its signal level")
        for index in np.flatnonzero(owner == number):
            data[..., index] *= gain or 1.0
    _fill_unseen(data, gradients, owner, seen)
    return grid.image(data), gradients


def _without(parts: list[Part], unfit: list[Part], cause: str, flags: list[str]) -> list[Part]:
    flags += [f"a run was left out: {part.run.name} {cause} {parts[0].run.name}" for part in unfit]
    return [part for part in parts if part not in unfit]


def settle_runs(
    runs: list[Run],
    fieldmaps: Sequence[Fieldmap],
    correct_motion: bool,
    correct_distortion: bool,
    t1w: nib.Nifti1Image | None = None,
    free_water: bool = False,
) -> tuple[list[Part], Field | None, Quality]:
    """The runs that can go into one fit, with their motion and polarity; their field; and what was found."""
    # The first run keeps all its shells for now, since the others are matched to it.
    further = zip(runs[1:], _volumes_to_fit(runs, free_water)[1:], strict=True)
    runs[1:] = [_selected(run, used) for run, used in further if used.any()]
    parts = [Part.of(run, correct_motion) for run in runs]
    flags = list[str]()
    runs.clear()
    first = parts[0].run
    mask = Grid.of(first.series).image(first.mask)
    points = points_around(Grid.of(first.series), first.mask)
    places = {part: _rough_place(parts[0], part, points) for part in parts[1:]}
    strangers = [part for part, (_, likeness) in places.items() if likeness < _LEAST_LIKENESS]
    parts = _without(parts, strangers, "does not show the same brain as", flags)
    field = _find_field(parts, fieldmaps, mask, t1w, correct_distortion, flags)
    if field is None:
        unlike = [part for part in parts if part.reverse or crossed(first.encoding, part.run.encoding)]
        parts = _without(parts, unlike, "is not corrected, and distorted in another way than", flags)
    for part in parts[1:]:
        _match_axes(parts[0], part, places[part][0], flags)
    if not is_whole(joined([part.run.gradients for part in parts])):
        raise UnusableScanError("gradients", "; ".join([f"{first.name} has too few directions for a tensor", *flags]))
    found: Quality = {"runs": len(parts), "distortion_correction": field.source if field else NOT_CORRECTED}
    if field:
        found["largest_displacement_mm"] = round(displacement_mm(field.image, field.reach, mask), 2)
    return parts, field, flagged(found, *flags)


def join_and_correct(
    runs: list[Run],
    fieldmaps: Sequence[Fieldmap] = (),
    correct_motion: bool = True,
    correct_distortion: bool = True,
    t1w: nib.Nifti1Image | None = None,
    free_water: bool = False,
) -> Corrected:
    """One series on the first run's grid, with the b-vectors as the head felt them, and its quality measures.

    The first run needs a b0 and a weighted volume. ``runs`` is emptied, and their series may be overwritten.
    A further run or a field map that cannot be used is left out, and named in the ``flags``. ``t1w`` is the
    person's brain, by which to judge a field. ``free_water`` keeps the higher shells that its fit needs.
    """
    parts, field, found = settle_runs(runs, fieldmaps, correct_motion, correct_distortion, t1w, free_water)
    points = points_around(Grid.of(parts[0].run.series), parts[0].run.mask)
    flags = list[str]()
    if correct_motion:
        found |= motion_measures([part.motion for part in parts], points)
    if field is None and len(parts) == 1:
        series, gradients = parts[0].run[:2]
        if correct_motion:
            undo_motion(series, parts[0].motion)
            gradients = Gradients(gradients.bvals, rotate_bvecs(gradients.bvecs, parts[0].motion))
    else:
        for index in range(1, len(parts)):
            align(parts[0], parts[index], field, points, correct_motion)
        series, gradients = resampled(parts, field, flags, free_water)
    return Corrected(series, gradients, flagged(found, *flags))
