# NVIDIA's GPU Operator 25.10 or later, with its defaults.
devices:
  runtimeClass: nvidia
  prefix: runtime.nvidia.com/gpu=
agent:
  # Unlike the pods' kind, it works whatever state the cards are in.
  device: management.nvidia.com/gpu=all
