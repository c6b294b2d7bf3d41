"""Finding slides, the cluster, scheduling and resuming.

The command's own process imports nothing that touches pixels: `steps` and what it imports run only in workers.
"""
