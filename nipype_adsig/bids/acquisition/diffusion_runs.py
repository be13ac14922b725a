"""Which of a session's diffusion runs go into one fit, and what corrects their distortion."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from nipype_adsig.bids.acquisition.fieldmaps import as_fieldmap, describe_fieldmap, fieldmaps_for, find_fieldmaps
from nipype_adsig.bids.acquisition.run_headers import (
    RunHeader,
    are_reversed,
    determine_tensor,
    fitted_shells,
    free_water_shells,
    read_run_header,
    session_folder,
)
from nipype_adsig.bids.scans import Companions, Scan
from nipype_adsig.imaging.diffusion.geometry.encoding import crossed, opposite, positive_number
from nipype_adsig.modalities import dwi
from nipype_adsig.settings import Settings

Group = list[RunHeader]
# By how much, relatively, runs of one protocol may differ. One fit has one b0 level, so the contrast must be the same.
_TOLERANCES = {"EchoTime": 0.02, "RepetitionTime": 0.1, "FlipAngle": 0.05, "MagneticFieldStrength": 0.1}
_VOXEL_TOLERANCE = 0.02
_SAME_WORDS = ("ManufacturersModelName", "MultipartID")
_MAY_DIFFER = ("acq", "dir", "run")


def _same_voxels(first: RunHeader, second: RunHeader) -> bool:
    return bool(np.allclose(first.voxel_mm, second.voxel_mm, rtol=_VOXEL_TOLERANCE))


def _adds_to(first: RunHeader, second: RunHeader) -> bool:
    """Another ``acq-`` label means another protocol, unless the run is a further part on the same slices."""
    if first.entities.get("acq") == second.entities.get("acq") or first.metadata.get("MultipartID"):
        return True
    assert first.gradients and second.gradients
    same_table = first.volumes == second.volumes and all(
        np.allclose(own, other, rtol=0.02, atol=0.05)
        for own, other in zip(first.gradients, second.gradients, strict=True)
    )
    same_slices = np.allclose(first.grid.affine[:3, :3], second.grid.affine[:3, :3], atol=0.1)
    return same_slices and (are_reversed(first, second) or not same_table)


def _same_protocol(first: RunHeader, second: RunHeader) -> bool:
    names = [{key: value for key, value in run.entities.items() if key not in _MAY_DIFFER} for run in (first, second)]
    for key, tolerance in _TOLERANCES.items():
        own, other = (positive_number(run.metadata, key) for run in (first, second))
        if own and other and abs(own - other) > tolerance * max(own, other):
            return False
    words = [(first.metadata.get(key), second.metadata.get(key)) for key in _SAME_WORDS]
    same_words = all(own == other for own, other in words if own and other)
    return names[0] == names[1] and same_words and _same_voxels(first, second) and _adds_to(first, second)


def _can_be_aligned(first: RunHeader, second: RunHeader, runs: Group, correct_distortion: bool) -> bool:
    """Runs that are distorted in different ways may be averaged only once that is corrected."""
    own, other = first.encoding, second.encoding
    if crossed(own, other):
        measurable = any(opposite(own, run.encoding) and _same_protocol(first, run) for run in runs)
        return correct_distortion and measurable and other.signed
    # A polarity that nothing names is told from the images, in preprocessing.
    return correct_distortion or not are_reversed(first, second)


def _groups(runs: Group, join_runs: bool, correct_distortion: bool) -> list[Group]:
    """Each determines a tensor, and is led by a run that does so on its own if it has one."""
    weighted = [run for run in runs if run.gradients and not run.only_b0]
    groups: list[Group] = []
    for run in sorted(weighted, key=lambda run: (not run.whole, not run.has_b0)):
        alike = [group for group in groups if _same_protocol(group[0], run)]
        fitting = [group for group in alike if _can_be_aligned(group[0], run, weighted, correct_distortion)]
        if fitting and join_runs:
            fitting[0].append(run)
        else:
            groups.append([run])
    return list(filter(determine_tensor, groups))


def _commonest_shell(sessions: Sequence[list[Group]]) -> str:
    """The one that the most people can be fitted on; of equals, what joining gives, and then the lowest."""
    people = defaultdict(set)
    joined = Counter[str]()
    for group in (group for groups in sessions for group in groups):
        joined[fitted_shells(group)] += 1
        for runs in [group, *([run] for run in group if run.whole)]:
            people[fitted_shells(runs)].add(group[0].scan.participant_id)
    return max(people, key=lambda shell: (len(people[shell]), joined[shell], -int(shell.split("+")[0])), default="")


def _keeping_shell(group: Group, shell: str) -> list[Group]:
    """A fit uses the low shells, so joining would cost this person the one shell that the others have."""
    wanted = [run for run in group if run.whole and fitted_shells([run]) == shell]
    rest = [run for run in group if run not in wanted]
    if wanted and fitted_shells(group) != shell and any(run.whole for run in rest):
        return [sorted(rest, key=lambda run: not run.whole), wanted]
    return [group]


def _fieldmaps(group: Group, runs: Group, in_fmap: list[Scan]) -> list[Scan]:
    """Those under ``fmap``, and the session's other runs that hold nothing but b0 or are of the other polarity."""
    others = [run for run in runs if run not in group and run.has_b0]
    serving = [run for run in others if run.only_b0 or (are_reversed(group[0], run) and _same_voxels(group[0], run))]
    return fieldmaps_for(group, [*map(as_fieldmap, serving), *in_fmap])


def _joined_stem(group: Group) -> str:
    shared = set.intersection(*(set(run.scan.stem.split("_")) for run in group))
    return "_".join(entity for entity in group[0].scan.stem.split("_") if entity in shared)


def _is_raw_diffusion(scan: Scan) -> bool:
    return "dwi" in scan.files and "corrected" not in scan.done


def with_joined_runs(root: Path, scans: Sequence[Scan], settings: Settings, shell: str | None = None) -> list[Scan]:
    """The scans, with each session's diffusion runs of one protocol made into one, and its field maps attached.

    A run that is broken stays a scan of its own, to be excluded by name. ``shell`` is the one that a model was
    trained on, as ``diffusion_protocol`` names it; by default it is the cohort's commonest.
    """
    correct_distortion = settings.recipe("dwi").inputs()["correct_distortion"]
    by_session = defaultdict(list)
    for scan in filter(_is_raw_diffusion, scans):
        by_session[session_folder(scan)].append(scan)
    # Most sessions have one run and no field map, and then no file need be opened.
    if all(len(own) == 1 and not (folder / "fmap").is_dir() for folder, own in by_session.items()):
        return list(scans)
    headers = {folder: list(filter(None, map(read_run_header, own))) for folder, own in by_session.items()}
    grouped = {folder: _groups(runs, settings.join_runs, correct_distortion) for folder, runs in headers.items()}
    shell = shell or _commonest_shell(list(grouped.values()))
    companions = Companions(root)
    result: dict[str, Scan] = {scan.key: scan for scan in scans}
    for folder, runs in headers.items():
        groups = [part for group in grouped[folder] for part in _keeping_shell(group, shell)]
        in_fmap = find_fieldmaps(folder, companions) if correct_distortion else []
        stems = Counter([*map(_joined_stem, groups), *(run.stem for run in by_session[folder])])
        for group in groups:
            first = group[0].scan
            stem = _joined_stem(group)
            fieldmaps = _fieldmaps(group, runs, in_fmap)
            unique = stems[stem] == 1 + any(run.scan.stem == stem for run in group)
            result[first.key] = first.model_copy(
                update={
                    "stem": stem if unique else first.stem,
                    "joined": [run.scan for run in group[1:]],
                    "fieldmaps": fieldmaps if correct_distortion else [],
                }
            )
            lent = [run for run in runs if not run.whole and any(run.scan.source == f.source for f in fieldmaps)]
            for run in [*group[1:], *lent, *(run for run in runs if run.only_b0)]:
                result.pop(run.scan.key, None)
    return list(result.values())


def with_free_water(scans: Sequence[Scan], settings: Settings) -> list[Scan]:
    """The joined scans, with the free-water maps that their shells allow. Another tool's are never mixed with ours."""
    names = list(dwi.MODALITY.optional_maps)
    given = any(name in scan.files for scan in scans for name in names)
    if given or settings.backend != "builtin" or not settings.recipe("dwi").inputs()["free_water"]:
        return list(scans)
    return [
        scan.model_copy(update={"optional_maps": names}) if "dwi" in scan.files and free_water_shells(scan) else scan
        for scan in scans
    ]


def _describe_run(run: Scan) -> dict[str, Any]:
    header = read_run_header(run)
    files = {f"{role}_file": run.files[role] for role in ("dwi", "bval", "bvec")}
    return files | {"metadata": header.metadata if header else run.metadata()}


def tensor_inputs(scan: Scan) -> dict[str, Any]:
    """The inputs of ``init_tensor_wf`` for a scan with its joined runs and field maps."""
    further = {
        "further_runs": list(map(_describe_run, scan.joined)),
        "fieldmaps": list(map(describe_fieldmap, scan.fieldmaps)),
    }
    return _describe_run(scan) | {name: items for name, items in further.items() if items}
