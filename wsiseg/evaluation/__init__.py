"""True nuclei, matching and scores."""
