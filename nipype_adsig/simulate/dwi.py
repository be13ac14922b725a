"""A diffusion scan of a phantom: free water, grey matter and one fibre in each voxel."""

import nibabel as nib
import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

from nipype_adsig.simulate.acquisition import Acquisition, Scan
from nipype_adsig.simulate.fields import RandomField, move
from nipype_adsig.simulate.head import fibre_directions
from nipype_adsig.simulate.people import Person

SHAPE, VOXEL_MM, CENTRE = (62, 76, 62), 2.5, (0.0, -17.0, 6.0)
B_VALUE, DIRECTIONS = 1000, 12
# Signal without diffusion weighting. The scalp is dim, as with fat suppression.
B0_SIGNAL = {"csf": 1000.0, "grey": 520.0, "white": 400.0}
SCALP_SIGNAL = {"muscle": 25.0, "fat": 50.0}
NOISE_SD = 10.0
# Diffusivities in mm2/s, as (along, across) the fibre.
CSF_DIFFUSIVITY, SCALP_DIFFUSIVITY = 3.0e-3, 1.2e-3
GREY_DIFFUSIVITY = (0.95e-3, 0.72e-3)
WHITE_DIFFUSIVITY = (1.35e-3, 0.42e-3)
# What the tissue's diffusivity gains at the focus at severity 1: more across fibres, so FA falls.
DAMAGE_DIFFUSIVITY = (0.45e-3, 0.65e-3)
TEXTURE_SD = 0.04
# Standard deviations of each volume's departure from the first.
SHIFT_SD_MM, TURN_SD_DEGREES, EDDY_SD = 0.4, 0.3, 0.006


def gradient_table() -> tuple[np.ndarray, np.ndarray]:
    """b-values, and b-vectors along the voxel axes: one b=0, then a spiral over the half sphere."""
    steps = np.arange(DIRECTIONS)
    height, angle = (steps + 0.5) / DIRECTIONS, steps * np.pi * (3 - np.sqrt(5))
    radius = np.sqrt(1 - height**2)
    vectors = np.column_stack([radius * np.cos(angle), radius * np.sin(angle), height])
    return np.r_[0, np.full(DIRECTIONS, B_VALUE)], np.vstack([np.zeros(3), vectors])


def render_dwi(person: Person) -> Scan:
    scan = Acquisition(person, "dwi", SHAPE, VOXEL_MM, CENTRE)
    blur, points = 0.3 * VOXEL_MM, scan.points
    csf, grey, white = (scan.anatomy.paint({name: b0}, points, blur) for name, b0 in B0_SIGNAL.items())
    scalp = scan.anatomy.paint(SCALP_SIGNAL, points, blur)
    damage = scan.anatomy.damage(points, blur)
    texture = np.exp(TEXTURE_SD * RandomField.draw(person.rng("texture"), (10, 40))(points)[:, 0])
    fibres, gain = fibre_directions(points), scan.bias_field(0.08)
    near_head = ndimage.binary_dilation((csf + grey + white + scalp).reshape(SHAPE) > 1, iterations=2)

    bvals, bvecs = gradient_table()
    volumes = []
    for bval, bvec in zip(bvals, bvecs, strict=True):
        turn, motion = _draw_motion(scan.rng) if bval else (np.eye(3), np.eye(4))
        weighting = float(bval * scan.scanner.diffusivity)
        along = (fibres @ (scan.to_template @ turn @ bvec).astype(np.float32)) ** 2
        signal = sum(
            b0 * float(np.exp(-weighting * d)) for b0, d in [(csf, CSF_DIFFUSIVITY), (scalp, SCALP_DIFFUSIVITY)]
        )
        for b0, healthy in [(grey, GREY_DIFFUSIVITY), (white, WHITE_DIFFUSIVITY)]:
            diffusivity = texture * _apparent(healthy, along) + damage * _apparent(DAMAGE_DIFFUSIVITY, along)
            signal = signal + b0 * np.exp(-weighting * diffusivity)
        volume = (signal * gain).reshape(SHAPE)
        volumes.append(_displace(volume, motion, near_head) if bval else volume)

    sidecar: dict[str, object] = {
        "MagneticFieldStrength": 3,
        "RepetitionTime": 8.0,
        "EchoTime": 0.08,
        "PhaseEncodingDirection": "j-",
        "TotalReadoutTime": 0.04,
    }
    tables = {
        ".bval": " ".join(map(str, bvals)) + "\n",
        ".bvec": "".join(" ".join(f"{value:.6f}" for value in row) + "\n" for row in bvecs.T),
    }
    return Scan(scan.record(np.stack(volumes, axis=-1), NOISE_SD), scan.regions(), sidecar, tables)


def _apparent(diffusivity: tuple[float, float], along: np.ndarray) -> np.ndarray:
    return diffusivity[1] + (diffusivity[0] - diffusivity[1]) * along


def _draw_motion(rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """The head's turn, and the affine from a volume's voxels to the first volume's."""
    turn = Rotation.from_rotvec(rng.normal(0, TURN_SD_DEGREES, 3), degrees=True).as_matrix()
    eddy = np.eye(3)
    # Eddy currents displace along the phase-encoding axis only.
    eddy[1] += rng.normal(0, EDDY_SD, 3)
    linear, middle = turn @ eddy, (np.array(SHAPE) - 1) / 2
    shift = rng.normal(0, SHIFT_SD_MM / VOXEL_MM, 3)
    return turn, nib.affines.from_matvec(linear, middle - linear @ middle + shift)


def _displace(volume: np.ndarray, motion: np.ndarray, near_head: np.ndarray) -> np.ndarray:
    # Linear interpolation would leave the moved volumes more blurred than the first.
    voxels = move(motion, np.argwhere(near_head).astype(np.float32))
    moved = np.zeros_like(volume)
    moved[near_head] = ndimage.map_coordinates(volume, voxels.T, order=2, mode="mirror")
    return moved
