"""Arrays in, draws out. Knows nothing of labels or pandas.

The engine solves one problem: a softmax regression with a normal prior. Its axes are

- `columns` of the design, and `logits`: a node's branches less its baseline;
- `parameters = columns * logits`, a (columns, logits) table flattened row by row;
- `chains`, always first: a position is (chains, parameters), and draws are (chains, draws, parameters).
"""
