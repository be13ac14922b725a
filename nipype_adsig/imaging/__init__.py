"""Images in, images out: loading, masks, motion, tensors, registration, regions and quality."""
