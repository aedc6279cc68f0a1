"""The contamination model, in which an error hits a whole record."""
