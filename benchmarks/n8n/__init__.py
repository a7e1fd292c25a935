"""Installs and drives n8n, the peer of `benchmarks.compare`."""
