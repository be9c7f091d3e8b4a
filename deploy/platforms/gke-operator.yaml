# GKE with NVIDIA's GPU Operator in place of GKE's device plugin.
devices:
  runtimeClass: nvidia
  # With Google's driver, the default prefix starts a container with the libraries and no card.
  prefix: k8s.device-plugin.nvidia.com/gpu=
agent:
  device: management.nvidia.com/gpu=all
  # Node pools that keep GKE's plugin have no NVIDIA runtime to start it with.
  nodeSelector: {gke-no-default-nvidia-gpu-device-plugin: "true"}
