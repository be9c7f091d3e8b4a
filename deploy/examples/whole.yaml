# A whole card from NVIDIA's device plugin. Any gpupack.io/ annotation sends the pod to gpupack.
# On a node that is handed to gpupack, ask for gpupack.io/gpus instead.
apiVersion: v1
kind: Pod
metadata:
  name: whole
  annotations:
    gpupack.io/isolation: hardware  # on some nodes nvidia.com/gpu is a shared replica
    gpupack.io/min-memory: 70Gi     # and on some it is a MIG slice
spec:
  restartPolicy: Never
  containers:
    - name: main
      image: nvidia/cuda:12.4.1-base-ubuntu22.04
      command: [nvidia-smi, -L]
      resources:
        limits:
          nvidia.com/gpu: 1
