"""Tests on a one-node cluster whose kubelet starts real containers."""
