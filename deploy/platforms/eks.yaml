# EKS with Amazon's NVIDIA images, where NVIDIA's runtime is the default and has no RuntimeClass.
devices:
  runtimeClass: ""
  prefix: runtime.nvidia.com/gpu=
