"""The steps between a raw diffusion scan and its tensor."""
