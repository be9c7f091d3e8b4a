# OpenShift with NVIDIA's GPU Operator 25.10 or later.
openshift: true
devices:
  runtimeClass: nvidia
  prefix: runtime.nvidia.com/gpu=
agent:
  device: management.nvidia.com/gpu=all
