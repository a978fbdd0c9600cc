"""Exact sampling at a cost that does not grow with the rows.

On tall data a quadratic is almost the whole log likelihood. What it leaves out is estimated from a few rows, without
bias and never below zero, and a Metropolis test on such an estimate is still exact (Andrieu and Roberts, 2009).
"""
