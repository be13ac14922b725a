"""Reading a T1-weighted scan's protocol."""

import re
from collections.abc import Mapping
from typing import Any

from nipype_adsig.bids.acquisition.protocols import in_tenths
from nipype_adsig.bids.acquisition.tracers import sidecar_of
from nipype_adsig.bids.scans import Scan, parse_name
from nipype_adsig.core.modality import Acquisition
from nipype_adsig.core.protocol import NO_AGENT
from nipype_adsig.errors import UnusableScanError
from nipype_adsig.imaging.images import read_voxel_mm
from nipype_adsig.modalities.t1w import T1wRecipe

_NO_CONTRAST = re.compile(
    r"^(no|none|n/?a|false|0|off|pre|native|plain)$|\b(no|non|un|pre|without|wo|w o|ohne|sans) ?"
    r"(contrast|gad|gd\b|ce\b|c\b|km\b|enh|agent)"
)
# "Post" alone may follow a treatment, so it counts only at the end of a sequence's name. "Contrast" alone may name the
# weighting.
_CONTRAST = re.compile(
    r"\b(post|with|w|mit|avec) ?(contrast|gad|gd\b|ce\b|c\b|km\b)|\bgado?\b|gadol|gadav|gadov|dotarem|"
    r"\+ ?(c|gd|km|contrast)\b|\bc\+|\b(ce|km|t1c|t1ce|t1gd)\b|contrast ?enh|\bgd\b|(t1|mpr|spgr|tfe|bravo).* post$"
)


def _words(value: object) -> str:
    return re.sub(r"[\s_/-]+", " ", str(value).casefold()).strip()


def _contrast_agent(scan: Scan) -> str:
    """By the ``ce-`` entity, else by the sidecar's ContrastBolus keys, else by the names of the series."""
    entities = parse_name(scan.source)[0]
    sidecar = sidecar_of(scan)
    bolus = [value for key, value in sidecar.items() if key.startswith("ContrastBolus") and value]
    stated = [entities["ce"]] if "ce" in entities else bolus
    if stated:
        given = not any(_NO_CONTRAST.search(_words(value)) for value in stated)
    else:
        names = [
            _words(name) for name in (entities.get("acq"), *map(sidecar.get, ("SeriesDescription", "ProtocolName")))
        ]
        given = any(_CONTRAST.search(name) and not _NO_CONTRAST.search(name) for name in names)
    return "given" if given else NO_AGENT


class T1wAcquisition(Acquisition):
    def preferred(self, scans: list[Scan]) -> list[Scan]:
        """MP2RAGE's UNIT1 serves only a session that has no T1w."""
        plain = [scan for scan in scans if parse_name(scan.source)[1] == "T1w"]
        served = {(scan.participant_id, scan.session_id) for scan in plain}
        return plain + [scan for scan in scans if (scan.participant_id, scan.session_id) not in served]

    def protocol(self, scan: Scan, recipe: T1wRecipe) -> dict[str, str]:
        protocol = {"contrast agent": _contrast_agent(scan)}
        try:
            sizes = sorted(read_voxel_mm(scan.source))
        except UnusableScanError:
            return protocol
        return protocol | {"voxel size": in_tenths(sizes), "slice thickness": f"{in_tenths(sizes[-1:])} mm"}

    def flags(self, scan: Scan) -> list[str]:
        return [] if _contrast_agent(scan) == NO_AGENT else ["contrast agent: volumes differ from a plain scan's"]

    def sidecar(self, scan: Scan, recipe: T1wRecipe, quality: Mapping[str, Any]) -> dict[str, Any]:
        return {"SkullStripped": quality.get("head_size_from") == "brain"}


ACQUISITION = T1wAcquisition()
