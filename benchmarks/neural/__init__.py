"""Benchmarks of the networks. docs/network-benchmarks.md has their results."""
