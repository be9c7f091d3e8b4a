image:
  # Required: no image is published. docs/start/install.md shows how to build and push one.
  repository: ""
  # The chart's appVersion if empty.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# How a container gets the device that gpupack chose. `helm test` checks these.
devices:
  # Given to pods that name none. Empty where NVIDIA's runtime is the nodes' default.
  runtimeClass: nvidia
  # Goes before each UUID. Empty for a runtime in legacy mode.
  prefix: runtime.nvidia.com/gpu=
  # Also name the devices in pod annotations, for the GPU Operator's NRI plugin.
  cdiAnnotations: false
  # Taint keys that GPU pods are made to tolerate.
  tolerations: [nvidia.com/gpu]

gpupack:
  # "[::]" where pods have IPv6 addresses first.
  listenHost: 0.0.0.0
  # More options of `gpupack serve`, such as --policy=spread.
  extraArgs: []
  resources:
    requests: {cpu: 100m, memory: 128Mi}

scheduler:
  name: gpupack
  image:
    repository: registry.k8s.io/kube-scheduler
    # The cluster's version if empty.
    tag: ""
    pullPolicy: IfNotPresent
  extraArgs: []
  resources:
    requests: {cpu: 100m, memory: 256Mi}

agent:
  enabled: true
  # It runs on each node that has one of these labels, with any value but "false".
  nodeLabels:
    - nvidia.com/gpu.present
    - nvidia.com/gpu.count
    - cloud.google.com/gke-accelerator
  # The host's folder with the kubelet's pod-resources socket.
  podResources: /var/lib/kubelet/pod-resources
  # The host's folder with libnvidia-ml.so.1, where no runtime adds it. GKE has /home/kubernetes/bin/nvidia/lib64.
  driverLibraries: ""
  # For nodes whose runtime does not give it the devices.
  privileged: false
  # More variables, by name, such as DP_DISABLE_HEALTHCHECKS. They replace the chart's own.
  env: {}
  priorityClassName: ""
  resources:
    requests: {cpu: 10m, memory: 64Mi}

# Fractions on nodes that NVIDIA's device plugin serves. It needs the agent.
borrowing:
  enabled: true
  # Must do nothing for ever, and be readable without a pull secret.
  holderImage: registry.k8s.io/pause:3.10

# Where the scheduler's pods run.
replicas: 2
nodeSelector: {}
tolerations: []
affinity: {}
priorityClassName: ""
podAnnotations: {}

# The pod of `helm test`. Its image needs glibc, sh, grep, sort and tr; NVIDIA's runtime adds nvidia-smi.
test:
  image: docker.io/library/debian:12-slim
  memory: 256Mi
  nodeSelector: {}
