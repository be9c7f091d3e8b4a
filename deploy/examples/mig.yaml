# A MIG slice, with memory and compute of its own, from a node under the device plugin's mixed strategy.
# Under the single strategy, ask for nvidia.com/gpu instead.
apiVersion: v1
kind: Pod
metadata:
  name: mig
  annotations:
    gpupack.io/isolation: hardware  # never a slice that is itself time-sliced
spec:
  restartPolicy: Never
  containers:
    - name: main
      image: nvidia/cuda:12.4.1-base-ubuntu22.04
      command: [nvidia-smi, -L]
      resources:
        limits:
          nvidia.com/mig-1g.10gb: 1
