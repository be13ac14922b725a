"""A default study from raw T1 phantoms (synthetic): the whole of it, checking it, and running it again.

python benchmarks/study_speed.py FOLDER [--participants N] [--nprocs N]

The phantoms are kept in FOLDER from one run to the next. The wall times need idle cores.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path


def timed(title, *arguments):
    before, start = sum(os.times()[2:4]), time.perf_counter()
    subprocess.run([sys.executable, "-m", "nipype_adsig", *map(str, arguments)], check=True, capture_output=True)
    wall, cpu = time.perf_counter() - start, sum(os.times()[2:4]) - before
    print(f"{title:<28}{wall:8.1f} s wall {cpu:8.1f} s CPU", flush=True)
    return cpu


parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("folder", type=Path)
parser.add_argument("--participants", type=int, default=200)
parser.add_argument("--nprocs", type=int, default=2)
asked = parser.parse_args()

phantoms = asked.folder.absolute() / f"t1-phantoms-{asked.participants}"
if not phantoms.exists():
    timed("simulating", "simulate", phantoms, f"--participants={asked.participants}", "--modalities=T1w")
out = Path(tempfile.mkdtemp(dir=phantoms.parent))
timed("adsig check", "check", phantoms)
scans = timed("preprocessing", "run", phantoms, out, "participant", f"--nprocs={asked.nprocs}")
rest = timed("features, fits and report", "run", phantoms, out, "group", f"--nprocs={asked.nprocs}")
again = timed("the finished study again", "run", phantoms, out, "group", f"--nprocs={asked.nprocs}")
print(f"Preprocessing is {scans / (scans + rest):.0%} of the study, and running it again {again / (scans + rest):.2%}")
shutil.rmtree(out)
