"""The sources of a scan's field, in the order in which they are tried."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import combinations
from typing import NamedTuple

import nibabel as nib
import numpy as np
from nibabel.affines import voxel_sizes

from nipype_adsig.errors import UnusableScanError
from nipype_adsig.imaging.diffusion.geometry.encoding import (
    FIELD_MAP,
    OPPOSITE_POLARITY,
    Encoding,
    Fieldmap,
    cosine,
    crossed,
    opposite,
    read_encoding,
)
from nipype_adsig.imaging.diffusion.geometry.field_check import Field, Proposal, Witness, checked_field, displacement_mm
from nipype_adsig.imaging.diffusion.geometry.fieldmaps import fieldmap_name, read_b0, read_field
from nipype_adsig.imaging.diffusion.geometry.polarities import COARSE, FINE, Echo, Match, match_polarities
from nipype_adsig.imaging.diffusion.geometry.unwarping import undistorted
from nipype_adsig.imaging.grids import Grid, moved

# Two images count as opposite if a field of this size removes this much of their difference.
# Less will do where the sidecars say so too.
_CERTAIN_MM, _CERTAIN_SHARE = 1.5, 0.6
_EXPECTED_MM, _EXPECTED_SHARE = 0.3, 0.2
# Slabs at an angle to each other are distorted differently even with one polarity.
_TILT_DEGREES, _TILTED_SHARE = 5.0, 0.93
# Means of weighted volumes differ by their directions too, which a field mimics well. Real reversals reach 0.99.
_WEIGHTED_SHARE = 0.97


class View(NamedTuple):
    """An image of the head as one acquisition distorts it."""

    image: nib.Nifti1Image
    encoding: Encoding
    name: str
    weighted: bool = False


class Reversal(NamedTuple):
    """Two views that proved to be of opposite polarity, and a first fit of their field."""

    first: Echo
    second: Echo
    match: Match


def relative_reach(reach: np.ndarray, own: Encoding, other: Encoding, reverse: bool) -> np.ndarray:
    """Another acquisition's reach, from that of one whose encoding is ``own``."""
    ratio = other.mm_per_hz / own.mm_per_hz if other.mm_per_hz and own.mm_per_hz else 1.0
    if other.direction is None:
        return reach * ratio * (-1 if reverse else 1)
    if own.direction is not None and crossed(own, other):
        return other.direction * ratio * (reach @ own.direction)
    return other.direction * ratio * np.linalg.norm(reach) * np.sign(other.direction @ reach) * (-1 if reverse else 1)


def _possible_directions(first: View, second: View) -> list[np.ndarray]:
    if first.encoding.direction is not None:
        return [first.encoding.direction]
    axes = (first.image.affine[:3, :3] / voxel_sizes(first.image.affine)).T
    if second.encoding.direction is not None:
        return [axes[np.abs(axes @ second.encoding.direction).argmax()]]
    return list(axes)


def _tilt(first: View, second: View, movement: np.ndarray) -> float:
    """The largest angle between the two views' voxel axes, as they lay in the head."""
    own, other = (a[:3, :3] / voxel_sizes(a) for a in (movement @ first.image.affine, second.image.affine))
    return float(np.degrees(np.arccos(min(np.abs(own.T @ other).max(axis=1).min(), 1))))


def find_reversal(first: View, second: View, mask: nib.Nifti1Image) -> Reversal | None:
    """None if the two are distorted alike. Sidecars often lack the polarity, or inherit a wrong one."""
    if crossed(first.encoding, second.encoding):
        return None
    tried = []
    for direction in _possible_directions(first, second):
        reach = relative_reach(direction, first.encoding, second.encoding, reverse=True)
        pair = Echo(first.image, direction), Echo(second.image, reach)
        tried.append(Reversal(*pair, match_polarities(*pair, mask, COARSE)))
    best = max(tried, key=lambda reversal: reversal.match.explained)
    expected = opposite(first.encoding, second.encoding)
    least_mm, least_share = (_EXPECTED_MM, _EXPECTED_SHARE) if expected else (_CERTAIN_MM, _CERTAIN_SHARE)
    if not expected and second.weighted:
        least_share = _WEIGHTED_SHARE
    elif not expected and _tilt(first, second, best.match.movement) > _TILT_DEGREES:
        least_share = _TILTED_SHARE
    large = displacement_mm(best.match.field, best.first.reach, mask) > least_mm
    return best if large and best.match.explained > least_share else None


def reversed_field(reversal: Reversal, mask: nib.Nifti1Image, name: str) -> Proposal:
    """The field where the head was in the first view. Its witness is the second view, which is called ``name``."""
    match = match_polarities(reversal.first, reversal.second, mask, FINE, reversal.match)
    second = undistorted(reversal.second.image, moved(match.field, match.movement), reversal.second.reach)
    witness = Witness(moved(second, np.linalg.inv(match.movement)), name, alike=True, with_field=True, fitted=True)
    return Proposal(Field(match.field, reversal.first.reach, OPPOSITE_POLARITY, reversal[:2]), name, [witness])


def _unusable(cause: str) -> UnusableScanError:
    return UnusableScanError("quality", cause)


def _from_pair(first: View, one: View, other: View, mask: nib.Nifti1Image) -> Proposal:
    field, _, (second,), _ = _from_echo(one, other, mask)
    own = Witness(undistorted(one.image, field.image, field.reach), one.name, alike=True, with_field=True)
    reverse = (cosine(one.encoding, first.encoding) or 0) < 0
    reach = relative_reach(field.reach, one.encoding, first.encoding, reverse)
    return Proposal(field._replace(reach=reach), f"{one.name} with {other.name}", [own, second._replace(fitted=False)])


def _from_echo(first: View, other: View, mask: nib.Nifti1Image) -> Proposal:
    if not (reversal := find_reversal(first, other, mask)):
        raise _unusable(f"{other.name} does not show the brain of {first.name} distorted in the opposite way")
    return reversed_field(reversal, mask, other.name)


def measured_field(first: View, fieldmap: Fieldmap) -> Proposal:
    name = fieldmap_name(fieldmap)
    direction, signed, mm_per_hz = first.encoding
    if direction is None or mm_per_hz is None:
        raise _unusable(f"{name} needs the PhaseEncodingDirection and TotalReadoutTime of {first.name}")
    hertz, magnitude = read_field(fieldmap)
    witnesses = [] if magnitude is None else [Witness(magnitude, "its magnitude image", with_field=True)]
    return Proposal(Field(hertz, direction * mm_per_hz, FIELD_MAP), name, witnesses, signed)


def field_from_fieldmaps(
    first: View,
    fieldmaps: Sequence[Fieldmap],
    mask: nib.Nifti1Image,
    flags: list[str],
    t1w: nib.Nifti1Image | None = None,
) -> Field | None:
    """Return the first field that passes :func:`~.field_check.checked_field`. Why others did not goes into ``flags``.

    A pair of field maps shares one contrast, which the scan's b0 need not have, so it comes first.
    """

    def note(error: UnusableScanError) -> None:
        flags.append(f"a field map was not used: {str(error).replace('; ', ', ')}")

    views = []
    for fieldmap in [fieldmap for fieldmap in fieldmaps if fieldmap["kind"] == "epi"]:
        try:
            image = read_b0(fieldmap)
            encoding = read_encoding(fieldmap.get("metadata", {}), Grid.of(image))
            views.append(View(image, encoding, fieldmap_name(fieldmap)))
        except UnusableScanError as error:
            note(error)
    pairs = [pair for pair in combinations(views, 2) if opposite(pair[0].encoding, pair[1].encoding)]
    sources: list[Callable[[], Proposal]] = []
    if first.encoding.signed:
        sources += [partial(_from_pair, first, *pair, mask) for pair in pairs]
    views.sort(key=lambda view: not opposite(first.encoding, view.encoding))
    sources += [partial(_from_echo, first, view, mask) for view in views]
    sources += [partial(measured_field, first, fieldmap) for fieldmap in fieldmaps if fieldmap["kind"] != "epi"]
    for source in sources:
        try:
            return checked_field(source(), first.image, mask, t1w, flags)
        except UnusableScanError as error:
            note(error)
    return None
