"""Everything that is written for a slide or a batch."""
