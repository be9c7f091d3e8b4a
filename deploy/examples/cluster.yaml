# An invented cluster with one node for each way of sharing a GPU. docs/reference/nodes.md explains the labels.
#   gpupack serve --cluster deploy/examples/cluster.yaml
#   kubectl create -f deploy/examples/cluster.yaml    # on a test API server only: these nodes have no kubelet
apiVersion: v1
kind: List
items:
  # Four whole H100s. Pods ask for nvidia.com/gpu.
  - apiVersion: v1
    kind: Node
    metadata:
      name: h100-whole
      labels:
        nvidia.com/gpu.product: NVIDIA-H100-80GB-HBM3
        nvidia.com/gpu.count: "4"
        nvidia.com/gpu.memory: "81559"
        nvidia.com/gpu.replicas: "1"
        nvidia.com/gpu.sharing-strategy: none
    status:
      capacity: {cpu: "96", memory: 1024Gi, pods: "110", nvidia.com/gpu: "4"}
      allocatable: {cpu: "96", memory: 1024Gi, pods: "110", nvidia.com/gpu: "4"}
      conditions: [{type: Ready, status: "True"}]

  # Two T4s, each time-sliced four ways.
  - apiVersion: v1
    kind: Node
    metadata:
      name: t4-time-sliced
      labels:
        nvidia.com/gpu.product: Tesla-T4-SHARED
        nvidia.com/gpu.count: "2"
        nvidia.com/gpu.memory: "15360"
        nvidia.com/gpu.replicas: "4"
        nvidia.com/gpu.sharing-strategy: time-slicing
    status:
      capacity: {cpu: "32", memory: 128Gi, pods: "110", nvidia.com/gpu: "8"}
      allocatable: {cpu: "32", memory: 128Gi, pods: "110", nvidia.com/gpu: "8"}
      conditions: [{type: Ready, status: "True"}]

  # Two A100s, each shared by four MPS clients of 10240 MiB.
  - apiVersion: v1
    kind: Node
    metadata:
      name: a100-mps
      labels:
        nvidia.com/gpu.product: NVIDIA-A100-SXM4-40GB-SHARED
        nvidia.com/gpu.count: "2"
        nvidia.com/gpu.memory: "40960"
        nvidia.com/gpu.replicas: "4"
        nvidia.com/gpu.sharing-strategy: mps
    status:
      capacity: {cpu: "48", memory: 256Gi, pods: "110", nvidia.com/gpu: "8"}
      allocatable: {cpu: "48", memory: 256Gi, pods: "110", nvidia.com/gpu: "8"}
      conditions: [{type: Ready, status: "True"}]

  # One A100 in seven slices. Under the single strategy, nvidia.com/gpu and the gpu.* labels mean slices.
  - apiVersion: v1
    kind: Node
    metadata:
      name: a100-mig-single
      labels:
        nvidia.com/gpu.product: NVIDIA-A100-SXM4-40GB-MIG-1g.5gb
        nvidia.com/gpu.count: "7"
        nvidia.com/gpu.memory: "4864"
        nvidia.com/gpu.replicas: "1"
        nvidia.com/gpu.sharing-strategy: none
        nvidia.com/mig.strategy: single
        nvidia.com/mig.config: all-1g.5gb
        nvidia.com/mig.config.state: success
    status:
      capacity: {cpu: "32", memory: 128Gi, pods: "110", nvidia.com/gpu: "7"}
      allocatable: {cpu: "32", memory: 128Gi, pods: "110", nvidia.com/gpu: "7"}
      conditions: [{type: Ready, status: "True"}]

  # Two H100s, each in four slices. Under the mixed strategy, pods ask for a profile by name.
  - apiVersion: v1
    kind: Node
    metadata:
      name: h100-mig-mixed
      labels:
        nvidia.com/gpu.product: NVIDIA-H100-80GB-HBM3
        nvidia.com/gpu.count: "2"
        nvidia.com/gpu.memory: "81559"
        nvidia.com/gpu.replicas: "0"
        nvidia.com/gpu.sharing-strategy: none
        nvidia.com/mig-1g.10gb.count: "4"
        nvidia.com/mig-1g.10gb.memory: "9984"
        nvidia.com/mig-2g.20gb.count: "2"
        nvidia.com/mig-2g.20gb.memory: "20096"
        nvidia.com/mig-3g.40gb.count: "2"
        nvidia.com/mig-3g.40gb.memory: "40320"
        nvidia.com/mig.strategy: mixed
        nvidia.com/mig.config: all-balanced
        nvidia.com/mig.config.state: success
    status:
      capacity: {cpu: "64", memory: 512Gi, pods: "110",
        nvidia.com/mig-1g.10gb: "4", nvidia.com/mig-2g.20gb: "2", nvidia.com/mig-3g.40gb: "2"}
      allocatable: {cpu: "64", memory: 512Gi, pods: "110",
        nvidia.com/mig-1g.10gb: "4", nvidia.com/mig-2g.20gb: "2", nvidia.com/mig-3g.40gb: "2"}
      conditions: [{type: Ready, status: "True"}]

  # Two L4s under GKE's own plugin, each shared by four clients.
  - apiVersion: v1
    kind: Node
    metadata:
      name: l4-gke-time-shared
      labels:
        cloud.google.com/gke-accelerator: nvidia-l4
        cloud.google.com/gke-gpu-sharing-strategy: time-sharing
        cloud.google.com/gke-max-shared-clients-per-gpu: "4"
    status:
      capacity: {cpu: "24", memory: 96Gi, pods: "110", nvidia.com/gpu: "8"}
      allocatable: {cpu: "24", memory: 96Gi, pods: "110", nvidia.com/gpu: "8"}
      conditions: [{type: Ready, status: "True"}]

  # Two T4s that gpupack hands out itself. Pods ask for gpupack.io/memory, gpupack.io/compute or gpupack.io/gpus.
  - apiVersion: v1
    kind: Node
    metadata:
      name: t4-managed
      labels:
        gpupack.io/managed: "true"
        nvidia.com/gpu.deploy.device-plugin: "false"
      annotations:
        gpupack.io/inventory: |
          {"version": 1, "gpus": [
            {"index": 0, "uuid": "GPU-74000000-0000-4000-8000-000000000000", "model": "Tesla-T4",
             "memoryMiB": 15360, "reservedMiB": 450},
            {"index": 1, "uuid": "GPU-74000001-0000-4000-8000-000000000000", "model": "Tesla-T4",
             "memoryMiB": 15360, "reservedMiB": 450}]}
    status:
      capacity: {cpu: "32", memory: 128Gi, pods: "110"}
      allocatable: {cpu: "32", memory: 128Gi, pods: "110"}
      conditions: [{type: Ready, status: "True"}]

  # Two H100s that gpupack hands out itself: one whole or in fractions, and one in MIG slices.
  - apiVersion: v1
    kind: Node
    metadata:
      name: h100-managed
      labels:
        gpupack.io/managed: "true"
        nvidia.com/gpu.deploy.device-plugin: "false"
      annotations:
        gpupack.io/inventory: |
          {"version": 1, "gpus": [
            {"index": 0, "uuid": "GPU-81000000-0000-4000-8000-000000000000", "model": "NVIDIA-H100-80GB-HBM3",
             "memoryMiB": 81559},
            {"index": 1, "uuid": "GPU-81000001-0000-4000-8000-000000000000", "model": "NVIDIA-H100-80GB-HBM3",
             "memoryMiB": 81559, "slices": [
              {"uuid": "MIG-81000001-0000-4000-8000-000000000001", "profile": "2g.20gb", "memoryMiB": 20096, "start": 0},
              {"uuid": "MIG-81000001-0000-4000-8000-000000000002", "profile": "1g.10gb", "memoryMiB": 9984, "start": 2},
              {"uuid": "MIG-81000001-0000-4000-8000-000000000003", "profile": "1g.10gb", "memoryMiB": 9984, "start": 3},
              {"uuid": "MIG-81000001-0000-4000-8000-000000000004", "profile": "3g.40gb", "memoryMiB": 40320, "start": 4}]}]}
    status:
      capacity: {cpu: "64", memory: 512Gi, pods: "110"}
      allocatable: {cpu: "64", memory: 512Gi, pods: "110"}
      conditions: [{type: Ready, status: "True"}]
