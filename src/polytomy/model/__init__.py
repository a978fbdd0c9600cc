"""Formula, outcome tree, prior and survey design to one array problem per node."""
