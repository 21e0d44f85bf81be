"""The gradient boosting engine: binning, histograms, tree growth, losses and estimators."""
