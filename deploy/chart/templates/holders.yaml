# These stay when borrowing is turned off, for the holders that still have sharers.
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: gpupack-holder
  labels: {{- include "gpupack.labels" "holder" | nindent 4 }}
description: Pods that hold a card for its sharers. Only the system's own classes are higher.
value: 1000000000
preemptionPolicy: Never
---
# A budget that is never met, so a drain waits until gpupack deletes the holder after its last sharer.
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: gpupack-holders
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "gpupack.labels" "holder" | nindent 4 }}
spec:
  # Pods with no workload controller can have only a whole number here, and no maxUnavailable.
  minAvailable: 1000000
  selector:
    matchLabels: {internal.gpupack.io/holder: "true"}
