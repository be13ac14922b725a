"""The entry point: every failure becomes one line and an exit status."""

import os
import sys
from collections.abc import Sequence

from nipype_adsig.cli.parser import build_parser
from nipype_adsig.errors import InputError, JobError

_THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "OPENCV_FOR_THREADS_NUM")


def _stop(message: object, status: int) -> int:
    print(f"adsig: {' '.join(str(message).split())}", file=sys.stderr)
    return status


def main(argv: Sequence[str] | None = None) -> int:
    """Exit status 0: finished; 1: a job failed or was killed; 2: the input was refused."""
    arguments = vars(build_parser().parse_args(argv))
    # Before the libraries load: no call home, and one thread a job, since the jobs fill the CPUs.
    os.environ.update(dict.fromkeys(("NIPYPE_NO_ET", *_THREAD_VARIABLES), "1"))
    try:
        from nipype_adsig.cli import commands

        getattr(commands, arguments.pop("command"))(**arguments)
    except InputError as error:
        return _stop(error, 2)
    except JobError as error:
        return _stop(f"{error}. Run the same command again to resume.", 1)
    except OSError as error:
        return _stop(f"{error.filename}: {error.strerror}" if error.filename else error, 1)
    except KeyboardInterrupt:
        return _stop("interrupted. Run the same command again to resume.", 1)
    return 0
