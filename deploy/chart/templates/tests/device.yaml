apiVersion: v1
kind: Pod
metadata:
  name: gpupack-test
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "gpupack.podLabels" (list . "test") | nindent 4 }}
  annotations:
    helm.sh/hook: test
    # The limiter's own check would stop the pod before it could print why.
    gpupack.io/limiter: "off"
    {{- if include "gpupack.openshift" . }}
    openshift.io/required-scc: restricted-v2
    {{- end }}
spec:
  restartPolicy: Never
  automountServiceAccountToken: false
  {{- with .Values.imagePullSecrets }}
  imagePullSecrets: {{- toYaml . | nindent 4 }}
  {{- end }}
  {{- with .Values.test.nodeSelector }}
  nodeSelector: {{- toYaml . | nindent 4 }}
  {{- end }}
  containers:
    - name: check
      image: {{ quote .Values.test.image }}
      command:
        - sh
        - -c
        - | {{- .Files.Get "files/check-device.sh" | trim | nindent 10 }}
      env:
        - name: ASSIGNED
          valueFrom: {fieldRef: {fieldPath: "metadata.annotations['devices.gpupack.io/check']"}}
        - {name: NVIDIA_DRIVER_CAPABILITIES, value: utility}
      resources:
        # A ResourceQuota on CPU or memory refuses a pod that names neither.
        limits: {cpu: 100m, memory: 128Mi, gpupack.io/memory: {{ .Values.test.memory }}}
      securityContext: {{- include "gpupack.unprivileged" . | nindent 8 }}
