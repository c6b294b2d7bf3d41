"""What a run leaves: the ledger of slides, masks, tables, outlines and exports."""
