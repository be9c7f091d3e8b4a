# Part of a card, borrowed or on a managed node. The container sees a card of 8Gi, and cannot allocate more.
# Compute is booked, not throttled.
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
