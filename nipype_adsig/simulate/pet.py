"""A flortaucipir scan of a phantom: six frames of a moving head, with tau that spreads by stage."""

from functools import cache

import nibabel as nib
import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

from nipype_adsig.core.regions import BASAL_GANGLIA, CORTEX, MEDIAL, labels_of
from nipype_adsig.imaging.grids import nearest_known, resample, shrink
from nipype_adsig.imaging.pet.regions import STANDARD_GRID, parcels, region_mask
from nipype_adsig.simulate.acquisition import Acquisition, Scan
from nipype_adsig.simulate.fields import RandomField, sample
from nipype_adsig.simulate.head import head_tissues
from nipype_adsig.simulate.people import Person

SHAPE, VOXEL_MM, CENTRE = (68, 80, 66), 2.6, (0.0, -17.0, 2.0)
FRAME_STARTS_MIN, FRAME_MIN = (75, 80, 85, 90, 95, 100), 5
# The scanner's blur: a sigma of 2.3 mm is 5.4 mm at half maximum.
BLUR_MM = 2.3
# Uptake without tau, as a share of grey matter's. What lies outside the brain varies from person to person.
BRAIN_UPTAKE = {"csf": 0.25, "grey": 1.0, "white": 1.15}
OUTER_UPTAKE = {"bone": 0.5, "muscle": 0.6, "fat": 0.5}
BASAL_GANGLIA_UPTAKE, SCATTER, OFF_TARGET_SD = 0.4, 0.03, 0.25
# After Braak's stages: the regions, and the severity at which tau reaches them.
TAU_STAGES = (
    (labels_of("entorhinal"), 0.0),
    (labels_of("hippocampus amygdala parahippocampal"), 0.2),
    (labels_of("fusiform inferiortemporal lingual middletemporal temporalpole"), 0.5),
    (
        labels_of(
            "bankssts inferiorparietal isthmuscingulate lateraloccipital posteriorcingulate precuneus "
            "superiorparietal superiortemporal supramarginal insula"
        ),
        0.8,
    ),
    (
        labels_of(
            "caudalanteriorcingulate caudalmiddlefrontal lateralorbitofrontal medialorbitofrontal parsopercularis "
            "parsorbitalis parstriangularis rostralanteriorcingulate rostralmiddlefrontal superiorfrontal "
            "frontalpole"
        ),
        1.1,
    ),
    (labels_of("cuneus paracentral pericalcarine postcentral precentral transversetemporal"), 1.5),
)
# What tau adds to grey matter's uptake for each unit of severity past its arrival, and at most.
TAU_SLOPE, MOST_TAU = 1.1, 2.5
PATCHINESS, TEXTURE_SD = 0.25, 0.04
GREY_BQ_ML, NOISE_SD = 3000.0, 0.15
# Free tracer washes out faster than bound: shares lost a minute.
WASHOUT, BOUND_WASHOUT = 0.010, 0.003
# Standard deviations of the head's step from one frame to the next.
SHIFT_SD_MM, TURN_SD_DEGREES = 0.7, 0.6


@cache
def _grey_matter() -> tuple[np.ndarray, np.ndarray]:
    """On the standard grid: grey matter's share, and the label of the nearest grey structure."""
    known = region_mask(
        CORTEX.labels + MEDIAL.labels + BASAL_GANGLIA + labels_of("cerebellar-cortex thalamus brainstem")
    )
    return resample(shrink(head_tissues()["grey"], 2.0), STANDARD_GRID), nearest_known(parcels(), known)


def _blurred(uptake: np.ndarray, points: np.ndarray) -> np.ndarray:
    return sample(STANDARD_GRID.image(ndimage.gaussian_filter(uptake.astype(np.float32), BLUR_MM / 2)), points)


def tau_load(severity: float) -> np.ndarray:
    """The uptake that tau adds, on the standard grid."""
    grey, labels = _grey_matter()
    by_label = np.zeros(labels.max() + 1)
    for regions, arrival in TAU_STAGES:
        by_label[list(regions)] = MOST_TAU * np.tanh(TAU_SLOPE * max(severity - arrival, 0) / MOST_TAU)
    return grey * by_label[labels]


def acquire_pet(person: Person) -> Acquisition:
    """Its ``points`` are the truth that a registration of the first frame should find."""
    return Acquisition(person, "pet", SHAPE, VOXEL_MM, CENTRE)


def render_pet(person: Person) -> Scan:
    scan = acquire_pet(person)
    own = person.rng("tracer")
    points = scan.points
    outer, basal, dose = np.exp(own.normal(0, OFF_TARGET_SD, 3))
    texture, patches = RandomField.draw(own, (25, 90), components=2)(points).T
    free = scan.anatomy.paint(BRAIN_UPTAKE, points, BLUR_MM) + outer * scan.anatomy.paint(OUTER_UPTAKE, points, BLUR_MM)
    free += basal * BASAL_GANGLIA_UPTAKE * _blurred(region_mask(BASAL_GANGLIA), points)
    free = free * np.exp(TEXTURE_SD * texture) + SCATTER
    bound = _blurred(tau_load(person.severity), points) * np.exp(PATCHINESS * patches)

    frames = []
    pose = np.zeros(6)
    for start in FRAME_STARTS_MIN:
        late = start + FRAME_MIN / 2 - 90
        uptake = _moved((free * np.exp(-WASHOUT * late) + bound * np.exp(-BOUND_WASHOUT * late)).reshape(SHAPE), pose)
        # Reconstruction leaves noise that grows with the counts and is shared by neighbouring voxels.
        noise = ndimage.gaussian_filter(scan.rng.standard_normal(SHAPE, np.float32), 0.6)
        frames.append(uptake + NOISE_SD * scan.scanner.noise * np.sqrt(uptake) * noise / noise.std())
        pose += scan.rng.normal(0, [SHIFT_SD_MM] * 3 + [TURN_SD_DEGREES] * 3)

    sidecar: dict[str, object] = {
        "Manufacturer": "Synthetic",
        "ManufacturersModelName": "Phantom",
        "TracerName": "flortaucipir",
        "InjectedRadioactivity": 370,
        "InjectedRadioactivityUnits": "MBq",
        **dict.fromkeys(["InjectedMass", "InjectedMassUnits"], "n/a"),
        **dict.fromkeys(["SpecificRadioactivity", "SpecificRadioactivityUnits"], "n/a"),
        "ModeOfAdministration": "bolus",
        "AcquisitionMode": "simulated",
        "AttenuationCorrection": "not needed, as attenuation is not simulated",
        "ReconMethodName": "simulated",
        "ReconMethodParameterLabels": ["none"],
        "ReconFilterType": "none",
        "TracerRadionuclide": "F18",
        "Units": "Bq/mL",
        "TimeZero": "10:00:00",
        "InjectionStart": 0,
        "ScanStart": 60 * FRAME_STARTS_MIN[0],
        "FrameTimesStart": [60 * start for start in FRAME_STARTS_MIN],
        "FrameDuration": [60 * FRAME_MIN] * len(FRAME_STARTS_MIN),
        "ImageDecayCorrected": True,
        "ImageDecayCorrectionTime": 0,
    }
    activity = np.minimum(GREY_BQ_ML * dose * np.stack(frames, axis=-1), np.iinfo(np.int16).max)
    return Scan(scan.record(activity.astype(np.float32), 0), scan.regions(), sidecar)


def _moved(volume: np.ndarray, pose: np.ndarray) -> np.ndarray:
    """Shifted (mm) and turned (degrees) about the middle of the grid."""
    turn = Rotation.from_rotvec(pose[3:], degrees=True).as_matrix()
    middle = (np.array(SHAPE) - 1) / 2
    motion = nib.affines.from_matvec(turn, middle - turn @ middle + pose[:3] / VOXEL_MM)
    return ndimage.affine_transform(volume, motion, order=1, mode="nearest")
