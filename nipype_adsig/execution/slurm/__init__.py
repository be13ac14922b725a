"""Running graphs on SLURM."""
