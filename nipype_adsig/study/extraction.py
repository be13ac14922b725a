"""A scan's features, cached by the scan's fingerprint and the extractor's settings."""

import time
from collections.abc import Sequence

import numpy as np

from nipype_adsig.descriptors.voxels import labelled_regions
from nipype_adsig.files import atomic, digest, file_digest
from nipype_adsig.study.records import Context, Extraction, ScanStatus

SECONDS = "extraction_seconds"


def extract_features(context: Context, status: ScanStatus, extractions: Sequence[Extraction]) -> dict[str, str]:
    """The file of each extraction that this scan can serve, by the extraction's key."""
    roi = list(context.settings.roi)
    images, files = status.images(context.out_dir, roi), {}
    for extraction in extractions:
        if not set(extraction.channel) <= set(images.map_files):
            continue
        labelled_regions(images)  # With a region missing, its features would not line up with other people's.
        method = context.method(extraction.method)
        settings = method.extraction_settings() | {name: file_digest(path) for name, path in method.assets().items()}
        name = digest(status.fingerprint, roi, extraction.key, method.version, settings)
        file = context.work_dir / "features" / f"{name}.npz"
        if not file.exists():
            start = time.process_time()
            arrays = method.extract(images, extraction.channel)
            with atomic(file) as partial:
                np.savez(partial, **arrays | {SECONDS: np.array(time.process_time() - start)})  # type: ignore[arg-type]
        files[extraction.key] = str(file)
    return files
