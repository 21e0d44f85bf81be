"""The experiments of the LightGBM paper (Ke et al., 2017), at a small machine's scale."""
