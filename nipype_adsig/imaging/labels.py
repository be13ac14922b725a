"""The regions that the package finds, with FreeSurfer's label numbers."""

REGION_LABELS = {
    "hippocampus": {"left": 17, "right": 53},
    "amygdala": {"left": 18, "right": 54},
}
