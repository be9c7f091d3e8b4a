# AKS with the driver and toolkit that it installs, where NVIDIA's runtime is the default and has no RuntimeClass.
devices:
  runtimeClass: ""
  prefix: runtime.nvidia.com/gpu=
