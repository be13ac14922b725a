"""All that differs between kinds of scan. Each kind has a folder in ``modalities/``."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from nipype_adsig.core.recipe import ScanRecipe

if TYPE_CHECKING:
    from nipype_adsig.bids.scans import Companions, Scan
    from nipype_adsig.workflows.scan import ScanGraph

TEMPLATE = "MNI152NLin6Asym"


@dataclass(frozen=True)
class Map:
    """An image that preprocessing gives. ``ending`` ends its file's name.

    ``window`` is the value that counts as white. It is fixed, since scaling a scan by its own range would erase the
    change that is looked for; only a map without units has none.
    """

    description: str
    units: str
    ending: str
    window: float | None = None


class Acquisition:
    """How a modality's files are read. The defaults suit a single 3D image."""

    # Why an image that no filter leaves out may still go unused.
    why_unused = "the options leave it out"

    def files(self, image: Path, companions: "Companions", modality: str) -> dict[str, str]:
        """Return the scan's files by role. A raw image's role is its modality's name."""
        return {modality: str(image)}

    def preferred(self, scans: list["Scan"]) -> list["Scan"]:
        """Return the scans without those for which their session has a better kind."""
        return scans

    def dimensions(self, scan: "Scan") -> tuple[int, ...]:
        """Return the numbers of dimensions that the raw image may have."""
        return (3,)

    def check(self, scan: "Scan", run: "Scan", shape: tuple[int, ...]) -> None:
        """Raise ``UnusableScanError`` if a raw run's small files do not fit an image of this shape."""

    def check_shared_space(self, scan: "Scan") -> None:
        """Raise ``InputError`` if ``--roi-image`` cannot take the place of the scan's registration."""

    def check_together(self, scans: list["Scan"], recipe: Any) -> None:
        """Raise ``InputError`` if one recipe cannot serve all these scans of the modality."""

    def has_protocol(self, scan: "Scan") -> bool:
        """Whether the scan's protocol can be trusted enough to be compared with the others'."""
        return True

    def protocol(self, scan: "Scan", recipe: Any) -> dict[str, str]:
        """Return the traits, beyond the scanner's, that make two scans' numbers incomparable."""
        return {}

    def flags(self, scan: "Scan") -> list[str]:
        """Return the quality flags that the scan's names and sidecar give."""
        return []

    def facts_in_names(self, scan: "Scan") -> list[object]:
        """Return what preprocessing reads from the files' names, for the cache key."""
        return []

    def sidecar(self, scan: "Scan", recipe: Any, quality: Mapping[str, Any]) -> dict[str, Any]:
        """Return further fields for the sidecars of the modality's own maps."""
        return {}


@dataclass(frozen=True)
class Modality:
    """A kind of scan.

    ``package`` is its folder, with ``acquisition.ACQUISITION`` and ``workflow.wire``. They are imported on first use,
    so that the command line starts without the scientific libraries. ``usual_maps`` are studied if no map is named.
    ``voxel_bytes`` and ``minutes_per_megavoxel`` are what a raw scan's job needs. Scans that are ``anatomical`` help
    to place the regions of their session's other scans. Only some acquisitions give the ``optional_maps``, which
    another tool may also have made.
    """

    name: str
    title: str
    package: str
    datatype: str
    suffixes: tuple[str, ...]
    recipe: type[ScanRecipe]
    maps: Mapping[str, Map]
    usual_maps: tuple[str, ...]
    voxel_bytes: int = 80
    minutes_per_megavoxel: float = 0.3
    anatomical: bool = False
    optional_maps: Mapping[str, Map] = field(default_factory=dict)

    @property
    def acquisition(self) -> Acquisition:
        return import_module(f"{self.package}.acquisition").ACQUISITION

    def wire(self, graph: "ScanGraph") -> None:
        """Add the stages that take one scan to its maps, regions, quality and measures."""
        import_module(f"{self.package}.workflow").wire(graph)
