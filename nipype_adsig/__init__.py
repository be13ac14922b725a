"""Alzheimer's disease classification studies from brain images, as nipype interfaces and workflows."""

from importlib.metadata import version

__version__ = version("nipype_adsig")
