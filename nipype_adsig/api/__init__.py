"""The entry to studies and models, for Python and the command line alike."""
