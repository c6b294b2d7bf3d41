"""A run: each slide's stages, and their scheduling.

The command's own process imports nothing that touches pixels: `steps` and `outputs` run only in workers.
"""
