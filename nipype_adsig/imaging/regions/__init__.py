"""The regions beyond the hippocampus and amygdala: naming them, placing them and checking them."""
