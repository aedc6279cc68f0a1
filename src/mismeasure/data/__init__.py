"""Files and frames to columns, formulas to design arrays."""
