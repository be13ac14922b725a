"""``python -m nipype_adsig`` is ``adsig``."""

from nipype_adsig.cli.main import main

if __name__ == "__main__":
    raise SystemExit(main())
