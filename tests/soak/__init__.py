"""Pods that come and go through real schedulers while things break. `make soak` runs it."""
