"""sonograd beside its peers: ``python -m benchmarks``."""
