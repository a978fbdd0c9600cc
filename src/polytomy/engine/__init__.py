"""Arrays in, draws out. Knows nothing of labels or pandas."""
