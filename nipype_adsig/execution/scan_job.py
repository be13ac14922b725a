"""One scan's job: preprocess it unless that is done, extract its features, and always leave a status."""

import shutil
import tempfile
import time
import traceback
from collections.abc import Sequence
from pathlib import Path

from nipype_adsig.dataset.scans import Scan
from nipype_adsig.descriptors.profile import content_digest, scan_profile
from nipype_adsig.errors import InputError, UnusableScanError
from nipype_adsig.execution.runner import run_workflow
from nipype_adsig.files import copy_file, digest, file_digest, read_json, write_text
from nipype_adsig.report.outlines import draw_outlines
from nipype_adsig.study.extraction import extract_features
from nipype_adsig.study.records import Context, Extraction, ScanStatus
from nipype_adsig.workflows.scan import COLLECTOR, init_scan_wf

# Raise a modality's number when its preprocessing gives other results, so that stored derivatives are redone.
PREPROCESSING_VERSIONS = {"T1w": 1, "dwi": 1, "pet": 1}


def _content(path: str | Path) -> str:
    return file_digest(path) if Path(path).is_file() else "absent"


def scan_fingerprint(context: Context, scan: Scan, t1w: ScanStatus | None) -> str:
    """Of contents and settings, never of paths or dates."""
    settings = context.settings
    used = {"backend"} | ({"denoise", "correct_motion", "tensor_fit"} if "dwi" in scan.files else set())
    used |= {"fwhm", "reference_region"} if "pet" in scan.files else set()
    return digest(
        PREPROCESSING_VERSIONS[scan.modality],
        {role: _content(path) for role, path in scan.files.items()},
        [_content(path) for path in scan.sidecars],
        settings.model_dump(include=used),
        settings.roi_image and _content(settings.roi_image),
        t1w and t1w.fingerprint,
    )


def _stored(context: Context, scan: Scan, fingerprint: str) -> ScanStatus | None:
    file = context.derivatives.scan_file(scan, "status")
    status = ScanStatus.read(file) if file.exists() else None
    if status is None:
        return None
    outputs = [context.out_dir / path for path in status.outputs.values()]
    if status.fingerprint == fingerprint and status.state != "failed" and all(path.exists() for path in outputs):
        return status.model_copy(update={"scan": scan})
    # The status goes first, so that nothing vouches for the old files if this job is killed.
    for path in [file, *outputs]:
        path.unlink(missing_ok=True)
    return None


def _preprocess(context: Context, status: ScanStatus, t1w: ScanStatus | None) -> None:
    scan, start = status.scan, time.monotonic()
    helping = {role: str(context.out_dir / path) for role, path in t1w.outputs.items()} if t1w else {}
    for path in scan.files.values():
        if not Path(path).is_file():
            raise UnusableScanError(
                "unreadable", f"{Path(path).name} is a link to content that is not here (datalad get?)"
            )
    workflow, roles = init_scan_wf(scan, context.settings, helping)
    (context.work_dir / "scans").mkdir(parents=True, exist_ok=True)
    folder = Path(tempfile.mkdtemp(prefix=f"{scan.key}-", dir=context.work_dir / "scans"))
    try:
        nodes = run_workflow(workflow, folder)
    except UnusableScanError:
        shutil.rmtree(folder)
        raise
    made = dict(zip(roles, nodes[COLLECTOR].result.outputs.out, strict=True))
    status.quality = read_json(made.pop("quality"))
    status.measures = read_json(made.pop("measures")) if "measures" in made else {}
    for role in [*made, "figure"]:
        status.outputs[role] = context.derivatives.scan_file(scan, role).relative_to(context.out_dir).as_posix()
    for role, path in made.items():
        copy_file(path, context.out_dir / status.outputs[role])
    images = status.images(context.out_dir, ["hippocampus", "amygdala"])
    draw_outlines(images, context.out_dir / status.outputs["figure"])
    status.profile, status.content = scan_profile(images), content_digest(scan.source)
    status.seconds = time.monotonic() - start
    shutil.rmtree(folder)


def _stopped(context: Context, status: ScanStatus, error: Exception) -> ScanStatus:
    if isinstance(error, UnusableScanError | InputError):
        kind = error.kind if isinstance(error, UnusableScanError) else "unreadable"
        return status.model_copy(update={"state": "excluded", "kind": kind, "reason": str(error)})
    log = context.derivatives.scan_file(status.scan, "status").with_name(f"{status.scan.key}_crash.txt")
    write_text(log, "".join(traceback.format_exception(error)))
    cause = (str(error).strip().splitlines() or [type(error).__name__])[-1].strip()
    return status.model_copy(update={"state": "failed", "reason": f"{cause} (see {log})"})


def run_scan(
    context: Context, scan: Scan, extractions: Sequence[Extraction], t1w_runs: Sequence[ScanStatus]
) -> ScanStatus:
    """``t1w_runs`` are the statuses of the session's T1 scans, the best of which helps to place the regions."""
    if any(run.state == "failed" for run in t1w_runs):
        return ScanStatus(scan=scan, state="failed", reason="the session's T1 scan failed")
    t1w = max((run for run in t1w_runs if "affine" in run.outputs), key=lambda run: run.fit, default=None)
    fingerprint = scan_fingerprint(context, scan, t1w)
    status = _stored(context, scan, fingerprint)
    if status is None:
        status = ScanStatus(scan=scan, fingerprint=fingerprint)
        try:
            _preprocess(context, status, t1w)
        except Exception as error:
            for path in status.outputs.values():
                (context.out_dir / path).unlink(missing_ok=True)
            status = _stopped(context, status.model_copy(update={"outputs": {}}), error)
        status.write(context.derivatives.scan_file(scan, "status"))
    if status.state == "ok":
        # Not stored: a scan that is useless to this study's methods may serve another's.
        try:
            status.features = extract_features(context, status, extractions)
        except Exception as error:
            status = _stopped(context, status, error)
    return status
