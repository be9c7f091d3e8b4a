# k3s with NVIDIA's driver and Container Toolkit on the host. k3s makes the RuntimeClass itself.
devices:
  runtimeClass: nvidia
  prefix: runtime.nvidia.com/gpu=
