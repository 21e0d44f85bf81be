"""A file for each format. All but LibSVM give a `base.RawTable`: names, and raw cells."""
