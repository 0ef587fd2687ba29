"""The manual, the demo, the packages, the benchmarks and this harness."""
