"""Benchmarks. docs/performance.md describes how to run them."""
