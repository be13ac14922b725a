"""Random training examples: a crop's anatomy is deformed, and then scanned by a random scanner."""

import numpy as np
import torch
from nibabel.affines import from_matvec
from scipy.spatial.transform import Rotation
from torch import Tensor
from torch.nn import functional

from nipype_adsig.imaging.segmenter.box import SHAPE, normalise
from training import labels as classes
from training.clinic import clinical_scan
from training.crops import Crop, Crops, TracedCrop
from training.drawing import FIRST_OUTSIDE_BRAIN, random_contrast, random_intensities
from training.scanner import blur, scan, smooth_noise, with_bias_and_noise

# Positions are computed on a grid of half the size, since they vary slowly.
COARSE = tuple(size // 2 for size in SHAPE)
_MIDDLE = (np.array(SHAPE) - 1) / 2
_AXES = [torch.linspace(0, size - 1, count) for size, count in zip(SHAPE, COARSE, strict=True)]
_BOX_VOXELS = torch.stack(torch.meshgrid(*_AXES, indexing="ij"))
SHRINKING_CHANCE = 0.45
EROSION_CHANCE = 0.28
OLDER_WEIGHT = 2.5
# How deep erosion goes, in mm: as in disease, and up to the loss of the whole hippocampus.
USUAL_EROSION, TOTAL_EROSION = 1.3, 7.0
PLAIN_NOISE = 0.065
# An image and its labels.
Example = tuple[Tensor, Tensor]


def traced_anatomy(crops: Crops, rng: np.random.Generator, deepest: float = USUAL_EROSION) -> Example:
    """A real scan and its tracing, often with planted atrophy, and mostly inside a head."""
    weights = np.array([OLDER_WEIGHT if crop.older else 1.0 for crop in crops.traced])
    crop = crops.traced[rng.choice(len(weights), p=weights / weights.sum())]
    image, labels, outside = _real_anatomy(crop, rng, deepest)
    if rng.random() < 0.7:
        image = image + outside * _surroundings(crops, rng)
    return image, labels


def head_anatomy(heads: list[TracedCrop], rng: np.random.Generator, deepest: float) -> Example:
    """A real whole head with a model's labels, often with planted atrophy."""
    image, labels, _ = _real_anatomy(heads[rng.integers(len(heads))], rng, deepest)
    return image, labels


def _real_anatomy(crop: TracedCrop, rng: np.random.Generator, deepest: float) -> tuple[Tensor, Tensor, Tensor]:
    """The changed image, its labels, and where it is blank."""
    positions = _random_positions(crop, rng)
    # Some grow, or the network would guess too small wherever a scan shows little.
    shrinkage = rng.uniform(-0.55, 1.0) if rng.random() < SHRINKING_CHANCE else 0.0
    if shrinkage:
        positions = _shrink(crop, positions, shrinkage, rng)
    grid = _sampling_grid(crop, positions)
    image = _sample(crop.image, grid)
    labels = _sample(crop.labels, grid, "nearest").long()
    outside = (1 - image / 0.12).clamp(0, 1) * (blur((image < 0.01).float(), 0.8) * 4).clamp(max=1)
    if rng.random() < EROSION_CHANCE:
        image, labels = _erode(crop, grid, image, labels, deepest, rng)
    elif shrinkage > 0 and rng.random() < 0.75:
        image, labels = _widen_fluid(crop, grid, image, labels, rng)
    return _vary_contrast(image, rng), labels, outside


def drawn_anatomy(crops: Crops, rng: np.random.Generator) -> Example:
    """An image drawn from a label map. The maps bring the shapes of real atrophy."""
    crop = crops.maps[rng.integers(len(crops.maps))]
    grid = _sampling_grid(crop, _random_positions(crop, rng))
    image = blur(_draw(crop, grid, rng, stripped=rng.random() < 0.25), rng.uniform(0.5, 0.9))
    return image, _sample(crop.labels, grid, "nearest").long()


def scanned_once(image: Tensor, labels: Tensor, rng: np.random.Generator) -> Example:
    return _as_input(scan(image, classes.may_be_grey(labels), rng), rng), labels


def scanned_twice(image: Tensor, labels: Tensor, rng: np.random.Generator) -> list[Example]:
    """A plain scan at 1 mm, and then a clinical one."""
    scans = with_bias_and_noise(image, PLAIN_NOISE, rng), clinical_scan(image, labels, rng)
    return [(_as_input(each, rng), labels) for each in scans]


def _as_input(scanned: Tensor, rng: np.random.Generator) -> Tensor:
    normalised = torch.from_numpy(normalise(scanned.numpy()))
    # Atrophy moves the tissue levels, so the network must not rely on them.
    return 1 + rng.normal(0, 0.03) + (normalised - 1) * np.exp(rng.normal(0, 0.12))


def _random_positions(crop: Crop, rng: np.random.Generator, lowered: float = 0.0) -> Tensor:
    """Where in the crop the box's voxels lie, under a wrong pose and a smooth warp."""
    turn = Rotation.from_rotvec(rng.normal(0, 4.5, 3), degrees=True).as_matrix()
    linear = turn * np.exp(rng.normal(0, 0.05, 3) + rng.normal(0, 0.04))
    shift = rng.normal(0, 1.6, 3) + lowered * np.array([0, 0.64, -0.77])
    matrix = torch.from_numpy(crop.box_to_voxels @ from_matvec(linear, _MIDDLE + shift - linear @ _MIDDLE)).float()
    positions = torch.einsum("ij,jxyz->ixyz", matrix[:3, :3], _BOX_VOXELS) + matrix[:3, 3, None, None, None]
    warp = torch.stack([smooth_noise(rng, 12, COARSE) for _ in range(3)])
    return positions + rng.uniform(0, 1.6) * warp


def _unit_positions(crop: Crop, positions: Tensor) -> Tensor:
    """As ``grid_sample`` takes them: from -1 to 1, with the axes last and in reverse."""
    sizes = torch.tensor(crop.image.shape)[:, None, None, None]
    return (2 * positions / (sizes - 1) - 1).flip(0).permute(1, 2, 3, 0)[None]


def _sampling_grid(crop: Crop, positions: Tensor) -> Tensor:
    coarse = _unit_positions(crop, positions).permute(0, 4, 1, 2, 3).contiguous()
    return functional.interpolate(coarse, SHAPE, mode="trilinear", align_corners=True).permute(0, 2, 3, 4, 1)


def _sample(voxels: np.ndarray, grid: Tensor, mode: str = "bilinear") -> Tensor:
    channels = torch.from_numpy(voxels).float().reshape(1, -1, *voxels.shape[-3:])
    return functional.grid_sample(channels, grid, mode, align_corners=True).squeeze(0, 1)


def _shrink(crop: TracedCrop, positions: Tensor, hippocampus: float, rng: np.random.Generator) -> Tensor:
    """The hippocampus loses up to about half of its volume, with or without its neighbours."""
    fields = _sample(crop.shrinkage, _unit_positions(crop, positions))
    neighbours = hippocampus * rng.uniform(-0.2, 0.7)
    return positions + hippocampus * fields[:3] + neighbours * fields[3:]


def _erode(
    crop: TracedCrop, grid: Tensor, image: Tensor, labels: Tensor, deepest: float, rng: np.random.Generator
) -> Example:
    """Turn the outside of the hippocampus to fluid: evenly, or mostly under the temporal horn."""
    to_roof, to_surface = _sample(crop.distances[:2], grid)
    evenness = rng.random()
    under_horn = (1 - to_roof / 7).clamp(0, 1) * (1 + 0.6 * smooth_noise(rng, 14)).clamp(min=0)
    depth = rng.uniform(0.1, deepest) * (evenness + 2.2 * (1 - evenness) * under_horn)
    lost = (to_surface + depth + 0.5).clamp(0, 1) - (to_surface + 0.5).clamp(0, 1)
    image = torch.lerp(image, image.clamp(max=rng.uniform(0.15, 0.32)), blur(lost, rng.uniform(0.3, 0.6)))
    return image, labels.masked_fill((to_surface + depth > 0.05) & (labels == classes.HIPPOCAMPUS), classes.ANY_FLUID)


def _widen_fluid(crop: TracedCrop, grid: Tensor, image: Tensor, labels: Tensor, rng: np.random.Generator) -> Example:
    """Paint fluid over the hippocampus, as a swollen temporal horn, or now and then all around it."""
    all_around = rng.random() < 0.2
    distance, to_grey = _sample(crop.distances[[int(all_around), 2]], grid)
    width = rng.uniform(0.5, 1.8 if all_around else 3.2) * (1 + 0.4 * smooth_noise(rng, 12))
    fluid = (width - distance).clamp(0, 1) * (to_grey - rng.uniform(0, 0.4)).clamp(0, 1)
    fluid = blur(fluid, 0.5)
    image = torch.lerp(image, image.clamp(max=rng.uniform(0.18, 0.36)), fluid)
    return image, labels.masked_fill((fluid > 0.4) & (labels == classes.BACKGROUND), classes.ANY_FLUID)


def _vary_contrast(image: Tensor, rng: np.random.Generator) -> Tensor:
    """Move the intensities of fluid and grey matter, and sharpen: the traced scans are softer than raw ones."""
    fluid, grey = random_contrast(rng)
    varied = np.interp(image.numpy(), [0, 0.27, 0.64, 1, 3], [0, fluid, grey, 1, 3])
    image = torch.from_numpy(varied).float()
    if rng.random() < 0.5:
        image = image + rng.uniform(0, 1.2) * (image - blur(image, 0.9))
    return image


def _draw(crop: Crop, grid: Tensor, rng: np.random.Generator, stripped: bool = False) -> Tensor:
    table = random_intensities(rng)
    if stripped:
        table[FIRST_OUTSIDE_BRAIN:] = 0
    image = torch.from_numpy(table)[_sample(crop.image, grid, "nearest").long()]
    texture = rng.uniform(0.02, 0.09) * smooth_noise(rng, 2.5) + rng.uniform(0, 0.06) * smooth_noise(rng, 7)
    return image * (1 + texture)


def _surroundings(crops: Crops, rng: np.random.Generator) -> Tensor:
    """Another head's skull base, taken from a little lower so that little of its brain comes along."""
    real = rng.random() < 0.5
    donors = crops.heads if real else crops.maps
    donor = donors[rng.integers(len(donors))]
    grid = _sampling_grid(donor, _random_positions(donor, rng, lowered=rng.uniform(1, 7)))
    return _sample(donor.image, grid) * rng.uniform(0.6, 1.4) if real else blur(_draw(donor, grid, rng), 0.6)
