"""From the first list to the corrected file: worksheets, checks and the audit."""
