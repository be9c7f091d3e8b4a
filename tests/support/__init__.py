"""Real Kubernetes programs and gpupack on loopback, for tests, benchmarks and demos. Nothing here needs pytest."""
