"""`mm.editing`: a report is the truth times a factor, whose law depends on the kind of error."""
