"""What users hold: the face that every result has, and all that follows a fit."""
