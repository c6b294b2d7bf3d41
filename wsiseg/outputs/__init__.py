"""The files that a run leaves: mask, table, QuPath objects, summaries and reports."""
