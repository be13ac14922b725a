"""Reading a PET scan's files and protocol."""

import math
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

from nipype_adsig.bids.acquisition import pet_history as history
from nipype_adsig.bids.acquisition.tracers import only_tracer, sidecar_of, tracer_key, tracer_of
from nipype_adsig.bids.scans import Companions, Scan, parse_name
from nipype_adsig.core.modality import Acquisition
from nipype_adsig.errors import InputError
from nipype_adsig.files import file_digest
from nipype_adsig.imaging.pet.reconstruction import check_attenuation, is_attenuation_corrected, missing_fwhm
from nipype_adsig.imaging.pet.timing import check_slices, frame_weights
from nipype_adsig.imaging.pet.tracers import reference_for
from nipype_adsig.modalities.pet import PetRecipe, centaur_files

_INHERITED_KEYS = ("TracerName", "TracerRadionuclide", "ReferenceRegion")


def _is_corrected(scan: Scan) -> bool:
    return is_attenuation_corrected(sidecar_of(scan), scan.source.name)


def _checked_digest(mask: Path) -> str:
    """Refuse a mask that cannot serve, before any scan is processed."""
    if not mask.is_file():
        raise InputError(f"the mask {mask} does not exist")
    content = file_digest(mask)
    _check_mask(mask, content)
    return content


@cache
def _check_mask(mask: Path, content: str) -> None:
    """Once for each ``content``, since every scan asks."""
    from nipype_adsig.imaging.pet.reference import lab_mask

    lab_mask(mask)


def _reference(scan: Scan, recipe: PetRecipe) -> str:
    """A lab's mask goes by its content."""
    region = recipe.reference_region
    if not isinstance(region, Path):
        return reference_for(region, tracer_of(scan))
    return f"mask {_checked_digest(region)[:8]}"


def _final_resolution(scan: Scan, recipe: PetRecipe) -> str:
    if not recipe.fwhm and not history.smoothed_by(scan):
        return "0 mm"  # The scanners' own differences are left to harmonisation.
    width = max(history.resolution(scan, recipe.scanner_fwhm), recipe.fwhm)
    return "an unstated width" if width == history.UNSTATED_MM else f"{round(width, 1):g} mm"


class PetAcquisition(Acquisition):
    why_unused = "it is not of the chosen tracer, or its session has a scan with attenuation correction"

    def files(self, image: Path, companions: Companions, modality: str) -> dict[str, str]:
        is_suvr = parse_name(image)[0].get("desc") == "suvr"
        return {"SUVR" if is_suvr else modality: str(image)}

    def preferred(self, scans: list[Scan]) -> list[Scan]:
        def source(scan: Scan) -> tuple[str, ...]:
            return scan.participant_id, scan.session_id, tracer_key(tracer_of(scan))

        corrected = {source(scan) for scan in scans if _is_corrected(scan)}
        return [scan for scan in scans if _is_corrected(scan) or source(scan) not in corrected]

    def dimensions(self, scan: Scan) -> tuple[int, ...]:
        return (3, 4)

    def check(self, scan: Scan, run: Scan, shape: tuple[int, ...]) -> None:
        check_slices(shape, run.source.name)
        check_attenuation(sidecar_of(run), run.source.name)
        frame_weights(history.frame_metadata(run), math.prod(shape[3:]), run.source.name)

    def check_shared_space(self, scan: Scan) -> None:
        if scan.is_raw:
            raise InputError("--roi-image cannot serve PET that is not yet SUVR: the reference region needs the atlas")

    def check_together(self, scans: list[Scan], recipe: PetRecipe) -> None:
        if recipe.pet_calibration:  # A lab's line holds for one tracer.
            only_tracer(scans)

    def protocol(self, scan: Scan, recipe: PetRecipe) -> dict[str, str]:
        if recipe.centaur_masks:
            for mask in centaur_files(recipe.centaur_masks):
                _checked_digest(mask)
        given = "normalised" in scan.done
        return {
            "tracer": tracer_key(tracer_of(scan)),
            "time window": history.time_window(scan),
            "reference region": history.given_reference(scan)
            if given
            else f"--reference-region {_reference(scan, recipe)}",
            "partial-volume correction": history.given_pvc(scan) if recipe.pvc == "none" else f"--pvc {recipe.pvc}",
            "attenuation": "corrected" if _is_corrected(scan) else "uncorrected",
            "smoothing": _final_resolution(scan, recipe),
            "space": history.space_of(scan),
        }

    def flags(self, scan: Scan) -> list[str]:
        if history.time_window(scan).endswith(history.AS_STATED):
            return ["it is said to start at the injection: an early scan, unless it is timed from its own start"]
        return []

    def facts_in_names(self, scan: Scan) -> list[object]:
        return [tracer_of(scan), history.resolution(scan), history.space_of(scan), history.given_pvc(scan)]

    def sidecar(self, scan: Scan, recipe: PetRecipe, quality: Mapping[str, Any]) -> dict[str, Any]:
        """Tell a later study that reads this SUVR which scans it may be pooled with."""
        given = sidecar_of(scan)
        fields = {"SkullStripped": False} | {key: given[key] for key in _INHERITED_KEYS if key in given}
        if "normalised" not in scan.done:
            fields["ReferenceRegion"] = _reference(scan, recipe)
        final = max(recipe.fwhm, history.resolution(scan, recipe.scanner_fwhm))
        if final != history.UNSTATED_MM:
            fields["ScannerFWHM"] = history.reconstructed_fwhm(scan, recipe.scanner_fwhm)
            fields["SmoothingFWHM"] = round(missing_fwhm(final, fields["ScannerFWHM"]), 3)
        return fields


ACQUISITION = PetAcquisition()
