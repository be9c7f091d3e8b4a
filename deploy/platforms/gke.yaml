# GKE with its own device plugin. gpupack places nvidia.com/gpu pods, but fractions cannot work: nothing on these
# nodes reads NVIDIA_VISIBLE_DEVICES. For fractions, see gke-operator.yaml.
devices:
  runtimeClass: ""
agent:
  # No runtime adds the library or the cards.
  driverLibraries: /home/kubernetes/bin/nvidia/lib64
  privileged: true
