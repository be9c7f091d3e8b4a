# Part of a card, borrowed or on a managed node. The amounts are booked, not enforced:
# the program should keep within $GPUPACK_MEMORY_MIB, which is set in its container.
apiVersion: v1
kind: Pod
metadata:
  name: fractional
spec:
  restartPolicy: Never
  containers:
    - name: main
      image: nvidia/cuda:12.4.1-base-ubuntu22.04
      command: [nvidia-smi, -L]
      resources:
        limits:
          gpupack.io/memory: 8Gi
          gpupack.io/compute: 25  # percent of one card; may be left out
