"""Trained trees: prediction, explanation and other formats. Knows nothing of training."""
