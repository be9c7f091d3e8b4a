{{- $asksForPluginDevice := include "gpupack.asksFor" "^nvidia[.]com/(gpu([.]shared)?$|mig-)" -}}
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
    {{- include "gpupack.webhookCall" . | nindent 4 }}
    matchConditions:
      - name: asks-for-a-share
        expression: |- {{- include "gpupack.asksFor" "^gpupack[.]io/" | nindent 10 }}
  # The rest still run without it, placed by the cluster's own scheduler.
  - name: annotated.gpupack.io
    failurePolicy: Ignore
    {{- include "gpupack.webhookCall" . | nindent 4 }}
    matchConditions:
      - name: has-a-gpupack-annotation
        expression: object.?metadata.?annotations.orValue({}).exists(key, key.startsWith('gpupack.io/'))
      - name: asks-for-a-plugin-device
        expression: |- {{- $asksForPluginDevice | nindent 10 }}
  - name: namespaces.gpupack.io
    failurePolicy: Ignore
    {{- include "gpupack.webhookCall" . | nindent 4 }}
    namespaceSelector:
      matchLabels: {gpupack.io/enabled: "true"}
    matchConditions:
      - name: asks-for-a-plugin-device
        expression: |- {{- $asksForPluginDevice | nindent 10 }}
