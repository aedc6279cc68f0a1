"""What the models and the review share: rows as arrays, and what is believed of their truth."""
