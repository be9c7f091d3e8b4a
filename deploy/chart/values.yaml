# The files in deploy/platforms have the values for each kind of cluster.

image:
  # Required: no image is published. docs/start/install.md shows how to build and push one.
  repository: ""
  # The chart's appVersion if empty.
  tag: ""
  pullPolicy: IfNotPresent
# These two are for every pod, holders too.
imagePullSecrets: []
podLabels: {}

# Leaves user IDs to OpenShift, and lets the agent use its `privileged` SCC. `helm install` also finds this out itself.
openshift: false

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

# What holds a fraction to the memory that it booked. A change applies to new pods.
limiter:
  # Preloads gpupack's library in each fractional container, and checks that the pod got its card.
  enabled: true
  # Also has NVIDIA's driver set a limit. Every node needs driver 615, Container Toolkit 1.20.1, cgroup v2 and no MIG.
  driver: false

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
  # It runs on each node that has one of these labels. A name alone takes any value but "false".
  nodeLabels:
    - nvidia.com/gpu.present
    - nvidia.com/gpu.count
    - cloud.google.com/gke-accelerator
    - k8s.amazonaws.com/accelerator
    - karpenter.k8s.aws/instance-gpu-manufacturer=nvidia
    - eks.amazonaws.com/instance-gpu-manufacturer=nvidia
    - kubernetes.azure.com/accelerator=nvidia
    - karpenter.azure.com/sku-gpu-manufacturer=nvidia
  # Labels that those nodes must have as well.
  nodeSelector: {}
  tolerations: [{operator: Exists}]
  # The device that stands for every card. If empty, it follows from devices.prefix.
  device: ""
  # The host's folder with the kubelet's pod-resources socket.
  podResources: /var/lib/kubelet/pod-resources
  # The host's folder with libnvidia-ml.so.1, where no runtime adds it. GKE has /home/kubernetes/bin/nvidia/lib64.
  driverLibraries: ""
  # Reading MIG cards takes devices that NVIDIA's toolkit 1.18 to 1.20.0 does not add.
  privileged: true
  # More variables, by name, such as DP_DISABLE_HEALTHCHECKS. They replace the chart's own.
  env: {}
  priorityClassName: ""
  resources:
    requests: {cpu: 10m, memory: 64Mi}

# Evicts a pod that has kept GPU memory that a neighbour booked for this long. It needs the agent.
backstop:
  enabled: true
  seconds: 30

# Fractions on nodes that NVIDIA's device plugin serves. It needs the agent.
borrowing:
  enabled: true
  # Must do nothing for ever.
  holderImage: registry.k8s.io/pause:3.10
  # A CPU limit of 0 is none. The requests are fixed, since gpupack leaves room for a holder before it exists.
  holderLimits: {cpu: 0, memory: 32Mi}

# For the Prometheus Operator.
monitoring:
  podMonitor: false
  # The alerts. They need the PodMonitor.
  prometheusRule: false
  # What your Prometheus selects both by, such as `release: kube-prometheus-stack`.
  labels: {}

# Where the scheduler's pods run.
replicas: 2
nodeSelector: {}
tolerations: []
affinity: {}
priorityClassName: ""
podAnnotations: {}

# The pods of `helm test`.
test:
  # For the test of the device. It needs glibc, sh, grep, sort and tr; NVIDIA's runtime adds nvidia-smi.
  image: docker.io/library/debian:12-slim
  memory: 256Mi
  # For the test of the limit, in gpupack's own image. It must leave room beside a CUDA context.
  limitMemory: 2Gi
  nodeSelector: {}
