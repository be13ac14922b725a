"""The regions beyond the hippocampus and amygdala: drawing them, placing them and checking them."""
