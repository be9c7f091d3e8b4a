{{- if include "gpupack.limiter" . -}}
apiVersion: v1
kind: Pod
metadata:
  name: gpupack-test-limit
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "gpupack.podLabels" (list . "test") | nindent 4 }}
  annotations:
    helm.sh/hook: test
    helm.sh/hook-weight: "1"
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
    - name: probe
      image: {{ include "gpupack.image" . | quote }}
      imagePullPolicy: {{ .Values.image.pullPolicy }}
      command: [/usr/lib/gpupack/probe]
      env:
        - {name: NVIDIA_DRIVER_CAPABILITIES, value: "compute,utility"}
      resources:
        limits: {cpu: 500m, memory: 1Gi, gpupack.io/memory: {{ .Values.test.limitMemory | default "2Gi" }}}
      securityContext: {{- include "gpupack.unprivileged" . | nindent 8 }}
{{- end }}
