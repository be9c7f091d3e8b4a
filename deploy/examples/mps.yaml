# One MPS share: NVIDIA's daemon caps each process at an equal part of the card's memory and threads.
# Without the node selector the pod could also get a slice or a whole card.
apiVersion: v1
kind: Pod
metadata:
  name: mps
  annotations:
    gpupack.io/isolation: limited
    gpupack.io/min-memory: 8Gi  # of the share, not of the card
spec:
  restartPolicy: Never
  nodeSelector:
    nvidia.com/gpu.sharing-strategy: mps
  containers:
    - name: main
      image: nvidia/cuda:12.4.1-base-ubuntu22.04
      command: [nvidia-smi, -L]
      resources:
        limits:
          nvidia.com/gpu: 1  # nvidia.com/gpu.shared if the plugin renames it
