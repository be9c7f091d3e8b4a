# One replica of a time-sliced card. Its neighbours can take all of the card's memory.
# Without the node selector the pod could also get something better, such as a whole card.
apiVersion: v1
kind: Pod
metadata:
  name: time-slicing
  annotations:
    gpupack.io/isolation: shared  # the default, written to send the pod to gpupack
spec:
  restartPolicy: Never
  nodeSelector:
    nvidia.com/gpu.sharing-strategy: time-slicing
  containers:
    - name: main
      image: nvidia/cuda:12.4.1-base-ubuntu22.04
      command: [nvidia-smi, -L]
      resources:
        limits:
          nvidia.com/gpu: 1  # nvidia.com/gpu.shared if the plugin renames it
