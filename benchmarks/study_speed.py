"""A default study from raw T1 phantoms (synthetic): the whole of it, checking it, and running it again.

python benchmarks/study_speed.py FOLDER [--participants N] [--nprocs N]

The phantoms are kept in FOLDER from one run to the next. The wall times need idle cores.
"""

import argparse
import shutil
import tempfile
from pathlib import Path

from overhead import ADSIG, timed


def cpu_seconds(title, *arguments):
    return timed(title, [*ADSIG, *arguments])[1]


parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("folder", type=Path)
parser.add_argument("--participants", type=int, default=200)
parser.add_argument("--nprocs", type=int, default=2)
asked = parser.parse_args()

phantoms = asked.folder.absolute() / f"t1-phantoms-{asked.participants}"
if not phantoms.exists():
    cpu_seconds("simulating", "simulate", phantoms, f"--participants={asked.participants}", "--modalities=T1w")
out = Path(tempfile.mkdtemp(dir=phantoms.parent))
cpu_seconds("adsig check", "check", phantoms)
scans = cpu_seconds("preprocessing", "run", phantoms, out, "participant", f"--nprocs={asked.nprocs}")
rest = cpu_seconds("features, fits and report", "run", phantoms, out, "group", f"--nprocs={asked.nprocs}")
again = cpu_seconds("the finished study again", "run", phantoms, out, "group", f"--nprocs={asked.nprocs}")
print(f"Preprocessing is {scans / (scans + rest):.0%} of the study, and running it again {again / (scans + rest):.2%}")
shutil.rmtree(out)
