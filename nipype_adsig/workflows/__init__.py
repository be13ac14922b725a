"""The ``init_*_wf`` workflow factories."""
