"""A T1-weighted scan of a phantom's whole head."""

from nipype_adsig.simulate.acquisition import Acquisition, Scan
from nipype_adsig.simulate.people import Person

SHAPE, VOXEL_MM, CENTRE = (122, 146, 132), 1.4, (0.0, -17.0, -2.0)
INTENSITIES = {"csf": 70.0, "grey": 270.0, "white": 420.0, "bone": 30.0, "muscle": 230.0, "fat": 520.0}
NOISE_SD = 11.0
# The share of the signal that is lost at the focus, at severity 1.
SIGNAL_LOSS = 0.15


def render_t1w(person: Person) -> Scan:
    scan = Acquisition(person, "T1w", SHAPE, VOXEL_MM, CENTRE)
    blur = 0.3 * VOXEL_MM
    signal = scan.anatomy.paint(INTENSITIES, scan.points, blur)
    signal *= (1 - SIGNAL_LOSS) ** scan.anatomy.damage(scan.points, blur) * scan.bias_field(0.08)
    sidecar: dict[str, object] = {"MagneticFieldStrength": 3, "RepetitionTime": 2.3, "EchoTime": 0.003}
    return Scan(scan.record(signal.reshape(SHAPE), NOISE_SD), scan.regions(), sidecar)
