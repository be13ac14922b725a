"""One scan's job: preprocess it unless that is done, and always leave a status."""

import os
import tempfile
import time
import traceback
from collections.abc import Mapping, Sequence
from pathlib import Path

from nipype_adsig.bids.scans import Scan
from nipype_adsig.descriptors.profile import content_digest, scan_profile
from nipype_adsig.errors import InputError, JobError, UnusableScanError, is_disk_full, last_line
from nipype_adsig.files import StrPath, digest, read_json, write_text
from nipype_adsig.formats import unrecorded_scan_files
from nipype_adsig.imaging.gate import REGIONS, flagged
from nipype_adsig.locks import locked
from nipype_adsig.modalities import MODALITIES
from nipype_adsig.ownership import ForeignFileError, Ledger, make_scratch, remove_partial_files, remove_scratch
from nipype_adsig.study.records import Context, ScanStatus, read_status
from nipype_adsig.study.scans.earlier_outputs import take_over
from nipype_adsig.study.scans.fingerprints import (
    edited_outline,
    options_digest,
    scan_fingerprint,
    scan_mark,
    source_digest,
)
from nipype_adsig.study.scans.finished import best_t1w, current_status
from nipype_adsig.study.scans.sidecars import write_sidecars
from nipype_adsig.study.scans.stages import StageStore
from nipype_adsig.workflows.scan import ScanGraph
from nipype_adsig.workflows.scan_run import ScanRun


def _crash_file(context: Context, scan: Scan) -> Path:
    return context.derivatives.scan_file(scan, "status").with_name(f"{scan.key}_crash.txt")


def _ledger(context: Context, scan: Scan) -> Ledger:
    return context.derivatives.scan_ledger(scan, context.settings.overwrite)


def _withdraw(context: Context, scan: Scan) -> None:
    """The status goes first, so that nothing vouches for the old files if this job is killed."""
    file = context.derivatives.scan_file(scan, "status")
    ledger = _ledger(context, scan)
    if old := read_status(file):
        listed = unrecorded_scan_files(context.out_dir, ledger.root, file)
        ledger.refuse_foreign(set(listed) - {edited_outline(context, scan)})
        ledger.install({})  # Where only the status says what is ours, the ledger takes that over.
        # Replaced and not removed, since a run beside this one may be about to read it.
        ScanStatus(scan=old.scan, mark=old.mark, state="failed", reason="its job has not finished").write(file)
    ledger.withdraw(ledger.files())


def _scratch_folder(context: Context, scan: Scan) -> Path:
    """A new one, in place of any that a killed or failed job left."""
    parent = context.work_dir / "scratch"
    prefix = f"{scan.key}-{digest(context.out_dir)[:8]}-"
    remove_scratch(parent.glob(f"{prefix}*"))
    return make_scratch(parent, prefix)


def _install(context: Context, status: ScanStatus, made: Mapping[str, StrPath]) -> None:
    targets = {role: context.derivatives.scan_file(status.scan, role) for role in made}
    # An edited outline is in its place already, and stays the user's.
    new = {targets[role]: Path(path) for role, path in made.items() if Path(path) != targets[role]}
    _ledger(context, status.scan).install(new)
    status.outputs |= {role: target.relative_to(context.out_dir).as_posix() for role, target in targets.items()}


def _picture_files(context: Context, scan: Scan, folder: Path) -> dict[str, Path]:
    from nipype_adsig.report.figures.scan_pictures import PICTURES

    return {role: folder / context.derivatives.scan_file(scan, role).name for role in PICTURES}


def _scan_graph(context: Context, scan: Scan, t1w: ScanStatus | None, overrule: str) -> ScanGraph:
    for path in map(Path, scan.files.values()):
        if not path.is_file():
            raise UnusableScanError("unreadable", f"{path.name} is a link to content that is not here (datalad get?)")
    helping = {role: str(context.out_dir / path) for role, path in t1w.outputs.items()} if t1w else {}
    store = StageStore(context.store, source_digest(context, scan, t1w))
    return ScanGraph(scan, context.settings, helping, overrule, store, edited_outline(context, scan))


def _preprocess(context: Context, status: ScanStatus, run: ScanRun, folder: Path) -> None:
    made, status.steps = run.run()
    flags = MODALITIES[status.scan.modality].acquisition.flags(status.scan)
    status.quality = dict(flagged(read_json(made.pop("quality")), *flags))
    status.measures = read_json(made.pop("measures")) if "measures" in made else {}
    _publish(context, status, made, folder)


def _publish(context: Context, status: ScanStatus, made: Mapping[str, StrPath], folder: Path) -> None:
    """Put the scan's images in the output folder, with their pictures and sidecars."""
    from nipype_adsig.imaging.diffusion.views import Views
    from nipype_adsig.report.figures.scan_pictures import draw_scan

    scan, regions = status.scan, context.regions
    _install(context, status, made)
    images = status.images(context.out_dir, regions.anchor)
    files = _picture_files(context, scan, folder)
    _install(context, status, draw_scan(images, regions.described.further, Views.under(folder), files))
    status.profile = scan_profile(images)
    status.content = content_digest(scan.source)
    _ledger(context, scan).install(write_sidecars(context, status, folder, images.present))


def _require_room(folder: Path) -> None:
    """Some libraries cut a file short on a full disk without a word, and the scan would get the blame."""
    with tempfile.TemporaryFile(dir=folder) as probe:
        probe.write(os.urandom(2**20))
        probe.flush()
        os.fsync(probe.fileno())


def stopped(context: Context, status: ScanStatus, error: Exception) -> ScanStatus:
    """Return the status of a scan that this error excludes or fails. An error that must stop the run is raised."""
    if is_disk_full(error) or isinstance(error, ForeignFileError):
        raise error
    _require_room(context.work_dir)
    if isinstance(error, UnusableScanError | InputError):
        kind = error.kind if isinstance(error, UnusableScanError) else "unreadable"
        return status.model_copy(update={"state": "excluded", "kind": kind, "reason": str(error)})
    log = write_text(_crash_file(context, status.scan), "".join(traceback.format_exception(error)))
    return status.model_copy(update={"state": "failed", "reason": f"{last_line(error)} (see {log})"})


def _keep_evidence(context: Context, status: ScanStatus, error: UnusableScanError, folder: Path) -> None:
    """An excluded scan keeps its measures and a picture, so that the user can judge the exclusion."""
    from nipype_adsig.imaging.diffusion.views import Views
    from nipype_adsig.report.figures.scan_pictures import draw_excluded

    status.quality = status.quality | error.quality
    further = context.regions.described.further
    files = _picture_files(context, status.scan, folder)
    if drawn := draw_excluded(status.scan.source, error.images, further, Views.under(folder), files):
        _install(context, status, drawn)
    # One acceptance overrules one gate, and that of the regions only if there were regions to see.
    status.gate = "" if status.overruled or (error.gate == REGIONS and "regions" not in error.images) else error.gate


def _overruled_flags(status: ScanStatus, reason: str) -> str:
    own = str(status.quality.get("flags", ""))
    return str(flagged({}, "accepted against the quality gate", own, reason)["flags"])


def _redo(context: Context, scan: Scan, t1w: ScanStatus | None, refused: ScanStatus | None = None) -> ScanStatus:
    """``refused`` is the scan's status at the gate that is now to be overruled."""
    _withdraw(context, scan)
    status = ScanStatus(
        scan=scan,
        fingerprint=scan_fingerprint(context, scan, t1w),
        options=options_digest(context, scan),
        recipe_version=context.settings.recipe(scan.modality).version,
        mark=scan_mark(scan, context.store),
        overruled=refused.reason if refused else "",
    )
    folder = _scratch_folder(context, scan)
    start = time.monotonic()
    try:
        run = None
        if scan.finished_in:
            _publish(context, status, take_over(status), folder)
        else:
            run = ScanRun(_scan_graph(context, scan, t1w, refused.gate if refused else ""), folder)
            _preprocess(context, status, run, folder)
        if refused:
            status.quality["flags"] = _overruled_flags(status, refused.reason)
        if scan_fingerprint(context, scan, t1w) != status.fingerprint:
            raise JobError("it changed while it was being read")
        if run:
            run.keep_stages()
        status.seconds = time.monotonic() - start
    except Exception as error:
        _ledger(context, scan).withdraw(_ledger(context, scan).files())
        status = stopped(context, status.model_copy(update={"outputs": {}}), error)
        if isinstance(error, UnusableScanError):
            _keep_evidence(context, status, error, folder)
    finally:
        remove_scratch([] if status.state == "failed" else [folder])  # A crash is looked into there.
    status.write(context.derivatives.scan_file(scan, "status"))
    return status


def preprocess_scan(context: Context, scan: Scan, t1w_runs: Sequence[ScanStatus]) -> ScanStatus:
    """``t1w_runs`` are the statuses of the session's T1 scans, the best of which helps to place the regions."""
    if any(run.state == "failed" for run in t1w_runs):
        return ScanStatus(scan=scan, state="failed", reason="the session's T1 scan failed")
    t1w = best_t1w(t1w_runs)
    file = context.derivatives.scan_file(scan, "status")
    with locked(file):
        _crash_file(context, scan).unlink(missing_ok=True)
        remove_partial_files(file.parent, file.name)
        status = current_status(context, scan, lambda: scan_fingerprint(context, scan, t1w))
        if status is None:
            status = _redo(context, scan, t1w)
        if status.gate and scan.accepted:
            status = _redo(context, scan, t1w, status)
    return status
