"""The entry point: every failure becomes one line and an exit status."""

import os
import sys
from collections.abc import Sequence

from nipype_adsig.allocation import JOB_ENVIRONMENT, claim_process
from nipype_adsig.cli.parser import build_parser
from nipype_adsig.errors import InputError, JobError
from nipype_adsig.execution.failures import signals_interrupt, verdict


def main(argv: Sequence[str] | None = None) -> int:
    """Exit status 0: finished; 1: a job failed or was killed; 2: the input was refused."""
    arguments = vars(build_parser().parse_args(argv))
    os.environ.update(JOB_ENVIRONMENT)  # Before the libraries load.
    if argv is None:
        claim_process()
    try:
        with signals_interrupt():
            from nipype_adsig.cli import commands

            getattr(commands, arguments.pop("command"))(**arguments)
    except (InputError, JobError, OSError, KeyboardInterrupt) as error:
        line, status = verdict(error)
        print(line, file=sys.stderr)
        return status
    return 0
