"""Learning from statements that one of three objects is the most central."""
