"""Tables, summaries, plots and reports."""
