"""The networks, their files, and inference."""
