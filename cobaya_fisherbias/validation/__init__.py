"""`validate` and `reweight`: the quick methods against the exact ones."""
