{{- $monitoring := .Values.monitoring | default dict }}
{{- $labels := include "gpupack.labels" "scheduler" | fromYaml }}
{{- $selectable := merge (dict) $labels ($monitoring.labels | default dict) }}
{{- if $monitoring.podMonitor }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: gpupack
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- toYaml $selectable | nindent 4 }}
spec:
  selector:
    matchLabels: {{- toYaml $labels | nindent 6 }}
  podMetricsEndpoints:
    - {port: status, path: /metrics}
{{- end }}
{{- if $monitoring.prometheusRule }}
{{- if not $monitoring.podMonitor }}
{{- fail "monitoring.prometheusRule needs monitoring.podMonitor: with nothing scraped, GpupackHasNoLeader would fire for ever" }}
{{- end }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: gpupack
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- toYaml $selectable | nindent 4 }}
spec: {{- .Files.Get "files/alerts.yaml" | trim | nindent 2 }}
{{- end }}
