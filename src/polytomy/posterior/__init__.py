"""Draws to answers: coefficients, predictions, effects, checks, tree search and the saved file."""
