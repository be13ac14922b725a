"""PET: from frames to SUVR in template space."""
