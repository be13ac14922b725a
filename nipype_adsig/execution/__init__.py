"""Running a workflow safely on nipype's plugins."""
