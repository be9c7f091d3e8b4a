{{- $asksForPluginDevice := include "gpupack.asksFor" "^nvidia[.]com/(gpu([.]shared)?$|mig-)" -}}
{{- $hasAnnotation := "object.?metadata.?annotations.orValue({}).exists(key, key.startsWith('gpupack.io/'))" -}}
# gpupack fills in this Secret's data and each caBundle below. They are left out so that upgrades keep them.
apiVersion: v1
kind: Secret
metadata:
  name: gpupack-webhook
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "gpupack.labels" "webhook" | nindent 4 }}
type: Opaque
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: gpupack
  labels: {{- include "gpupack.labels" "webhook" | nindent 4 }}
webhooks:
  # Without the webhook, these pods would not get their cards.
  - name: shares.gpupack.io
    failurePolicy: Fail
    {{- include "gpupack.webhookCall" (list .Release.Namespace "/mutate") | nindent 4 }}
    matchConditions:
      - name: asks-for-a-share
        expression: |- {{- include "gpupack.asksFor" "^gpupack[.]io/" | nindent 10 }}
  # The rest still run without it, placed by the cluster's own scheduler.
  - name: annotated.gpupack.io
    failurePolicy: Ignore
    {{- include "gpupack.webhookCall" (list .Release.Namespace "/mutate") | nindent 4 }}
    matchConditions:
      - name: has-a-gpupack-annotation
        expression: {{ $hasAnnotation }}
      - name: asks-for-a-plugin-device
        expression: |- {{- $asksForPluginDevice | nindent 10 }}
  - name: namespaces.gpupack.io
    failurePolicy: Ignore
    {{- include "gpupack.webhookCall" (list .Release.Namespace "/mutate") | nindent 4 }}
    namespaceSelector:
      matchLabels: {gpupack.io/enabled: "true"}
    matchConditions:
      - name: asks-for-a-plugin-device
        expression: |- {{- $asksForPluginDevice | nindent 10 }}
  # Pods that did not ask for gpupack. It takes them unless the cluster has GPUs that it cannot place.
  - name: plain.gpupack.io
    failurePolicy: Ignore
    {{- include "gpupack.webhookCall" (list .Release.Namespace "/mutate-plain") | nindent 4 }}
    namespaceSelector:
      matchExpressions:
        - {key: gpupack.io/enabled, operator: NotIn, values: ["true", "false"]}
    matchConditions:
      - name: has-no-gpupack-annotation
        expression: |-
          !{{ $hasAnnotation }}
      - name: names-no-node
        expression: object.spec.?nodeName.orValue('') == ''
      # So that gpupack's holders never wait for the webhook.
      - name: names-no-other-scheduler
        expression: object.spec.?schedulerName.orValue('') in ['', 'default-scheduler', '{{ .Values.scheduler.name }}']
      - name: asks-for-a-plugin-device
        expression: |- {{- $asksForPluginDevice | nindent 10 }}
