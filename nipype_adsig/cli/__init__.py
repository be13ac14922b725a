"""The ``adsig`` command."""
