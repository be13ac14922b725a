"""What earlier runs have finished, so that the driver submits only the rest.

Jobs leave a receipt, named by a digest of all that they depend on. A missing or damaged receipt costs only a job
that finds its results in place.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any

from nipype_adsig.dataset.scans import Scan
from nipype_adsig.execution.fingerprints import scan_fingerprint
from nipype_adsig.execution.locks import locked
from nipype_adsig.files import digest, file_digest, read_json, write_json
from nipype_adsig.settings import EXECUTION, Settings, group_of
from nipype_adsig.study.candidates import scans_by_visit
from nipype_adsig.study.records import Cohort, Context, Extraction, Plan, ScanStatus, read_status
from nipype_adsig.study.task_data import TaskData

# These choose which fits there are, and change none.
_CHOOSING = {"method", "method_settings", "maps", "fusion", "task", "study", "repeats", "permutations", "config_folder"}


def _read_receipt(file: Path) -> dict[str, Any]:
    try:
        content = read_json(file)
    except (FileNotFoundError, ValueError):
        return {}
    return content if isinstance(content, dict) else {}


def helping_scans(plan: Plan) -> dict[str, list[Scan]]:
    """By a scan's key, the T1 scans of its session, which help to place its regions."""
    return {
        scan.key: [t1w for t1w in scans if t1w.modality == "T1w" != scan.modality and not plan.settings.roi_image]
        for scans in scans_by_visit(plan.scans).values()
        for scan in scans
    }


def described_scans(plan: Plan) -> set[str]:
    """The keys of the scans whose features are wanted."""
    return {key for candidate in plan.candidates for keys in candidate.scans.values() for key in keys}


def best_t1w(runs: Sequence[ScanStatus]) -> ScanStatus | None:
    usable = sorted((run for run in runs if "affine" in run.outputs), key=lambda run: run.scan.key)
    return max(usable, key=lambda run: run.fit, default=None)


def current_status(context: Context, scan: Scan, fingerprint: Callable[[], str]) -> ScanStatus | None:
    """The stored status, if it still holds. The scan is not read unless there is one."""
    status = read_status(context.derivatives.scan_file(scan, "status"))
    if status is None or status.state == "failed" or status.fingerprint != fingerprint():
        return None
    whole = all((context.out_dir / path).exists() for path in status.outputs.values())
    return status.model_copy(update={"scan": scan}) if whole else None


class FeatureReceipts:
    """For each preprocessed scan, the file of each extraction, or why a set of extractions could not use it."""

    def __init__(self, context: Context, extractions: Sequence[Extraction]) -> None:
        self._context, self._keys = context, {}
        for extraction in extractions:
            method = context.method(extraction.method)
            assets = {name: file_digest(path) for name, path in method.assets().items()}
            recipe = (extraction.key, method.version, method.extraction_settings(), assets, context.settings.roi)
            self._keys[extraction.key] = digest(recipe, context.work_dir)

    def _file(self, status: ScanStatus) -> Path:
        return self._context.work_dir / "receipts" / f"{digest(status.scan.key, status.fingerprint)}.json"

    def write(self, status: ScanStatus) -> None:
        if status.state == "ok":
            new: dict[str, Any] = {key: status.features.get(name, "") for name, key in self._keys.items()}
        else:
            new = {digest(self._keys): status.model_dump(include={"state", "kind", "reason"})}
        write_json(self._file(status), _read_receipt(self._file(status)) | new)

    def completed(self, status: ScanStatus) -> ScanStatus | None:
        """The status as its job would return it, unless something is left to extract."""
        receipt = _read_receipt(self._file(status))
        files = {name: receipt.get(key) for name, key in self._keys.items()}
        if all(file == "" or (file and Path(file).exists()) for file in files.values()):
            return status.model_copy(update={"features": {name: file for name, file in files.items() if file}})
        refusal = receipt.get(digest(self._keys))
        return status.model_copy(update=refusal) if refusal else None


def finished_scans(plan: Plan) -> dict[str, ScanStatus]:
    receipts, helping, described = FeatureReceipts(plan, plan.extractions()), helping_scans(plan), described_scans(plan)
    finished: dict[str, ScanStatus] = {}

    def look_up(scan: Scan) -> ScanStatus | None:
        if any(t1w.key not in finished for t1w in helping[scan.key]):
            return None
        t1w = best_t1w([finished[t1w.key] for t1w in helping[scan.key]])
        status = current_status(plan, scan, lambda: scan_fingerprint(plan, scan, t1w))
        return receipts.completed(status) if status and status.state == "ok" and scan.key in described else status

    for scan in sorted(plan.scans, key=lambda scan: scan.modality != "T1w"):
        if status := look_up(scan):
            finished[scan.key] = status
    return finished


class FitReceipts:
    """The files of each job that evaluates an experiment or fits its model; ``job`` holds the job's inputs."""

    def __init__(self, cohort: Cohort) -> None:
        self.cohort = cohort
        self._key = lru_cache(self._experiment_key)

    def _experiment_key(self, experiment: str, task: str) -> str:
        cohort, data = self.cohort, TaskData(self.cohort, task, self.cohort.experiment(experiment))
        unused = _CHOOSING | {name for name in Settings.model_fields if group_of(name) == EXECUTION}
        people = [
            (member.cells, [status.fingerprint for status in member.statuses.values()]) for member in data.members
        ]
        settings = cohort.settings.model_dump(exclude=unused)
        return digest(data.fingerprint(), people, settings, cohort.synthetic, cohort.work_dir)

    def _file(self, job: dict[str, Any]) -> Path:
        return self.cohort.work_dir / "receipts" / f"{digest(self._key(job['experiment'], job['task']), job)}.json"

    def files(self, job: dict[str, Any]) -> list[str] | None:
        if job["task"] not in self.cohort.tasks:
            return []
        receipt = _read_receipt(self._file(job))
        whole = receipt and all(Path(file).exists() for file in receipt["files"] + receipt["within"])
        return receipt["files"] if whole else None

    def run(self, job: dict[str, Any], work: Callable[[], list[str]]) -> list[str]:
        if job["task"] not in self.cohort.tasks:
            return []
        with locked(self._file(job)):
            files = work()
            within = [str(path) for file in files for path in Path(file).glob("[!.]*")]
            write_json(self._file(job), {"files": files, "within": within})
        return files


@dataclass
class Finished:
    """``fits`` is known only once every scan is finished, since they decide who is in the study."""

    scans: dict[str, ScanStatus] = field(default_factory=dict)
    fits: FitReceipts | None = None
