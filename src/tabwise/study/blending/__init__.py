"""Several models as one: ensembles of seeds, weighted blends, and the automatic blend."""
