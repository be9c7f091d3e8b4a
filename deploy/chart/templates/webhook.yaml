{{- $asksForPluginDevice := include "gpupack.asksFor" "^nvidia[.]com/(gpu([.]shared)?$|mig-)" -}}
{{- $asksForShare := include "gpupack.asksFor" "^gpupack[.]io/" -}}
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
  # It hands pods that need DRA back to the default scheduler.
  - name: named.gpupack.io
    failurePolicy: Ignore
    {{- include "gpupack.podWebhook" (list .Release.Namespace "/mutate-plain") | nindent 4 }}
    matchConditions:
      - name: names-our-scheduler
        expression: object.spec.?schedulerName.orValue('') == '{{ .Values.scheduler.name }}'
      - name: asks-for-no-share
        expression: |- {{- printf "!%s" $asksForShare | nindent 10 }}
  # Without the webhook, these pods would not get their cards, and their debug containers would get all.
  - name: shares.gpupack.io
    failurePolicy: Fail
    {{- include "gpupack.podWebhook" (list .Release.Namespace "/mutate") | nindent 4 }}
    matchConditions:
      - name: asks-for-a-share
        expression: |- {{- $asksForShare | nindent 10 }}
  # The next three still run without it, placed by the cluster's own scheduler.
  - name: annotated.gpupack.io
    failurePolicy: Ignore
    {{- include "gpupack.podWebhook" (list .Release.Namespace "/mutate") | nindent 4 }}
    matchConditions:
      - name: has-a-gpupack-annotation
        expression: {{ $hasAnnotation }}
      - name: asks-for-a-plugin-device
        expression: |- {{- $asksForPluginDevice | nindent 10 }}
  # Every pod, since one that asks for no GPU is to see none.
  - name: namespaces.gpupack.io
    failurePolicy: Ignore
    {{- include "gpupack.podWebhook" (list .Release.Namespace "/mutate") | nindent 4 }}
    namespaceSelector:
      matchLabels: {gpupack.io/enabled: "true"}
  # Pods that did not ask for gpupack. It takes them unless the cluster has GPUs that it cannot place.
  - name: plain.gpupack.io
    failurePolicy: Ignore
    {{- include "gpupack.podWebhook" (list .Release.Namespace "/mutate-plain") | nindent 4 }}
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
      - name: names-no-scheduler
        expression: object.spec.?schedulerName.orValue('') in ['', 'default-scheduler']
      - name: asks-for-a-plugin-device
        expression: |- {{- $asksForPluginDevice | nindent 10 }}
  # A drain waits until gpupack deletes a holder after its last sharer. A disruption budget could say that only by never
  # being met, which monitoring reports as a fault.
  - name: holders.gpupack.io
    failurePolicy: Fail
    {{- include "gpupack.webhookCall" (list .Release.Namespace "/guard") | nindent 4 }}
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods/eviction], operations: [CREATE], scope: Namespaced}
    namespaceSelector:
      matchLabels: {kubernetes.io/metadata.name: {{ .Release.Namespace | quote }}}
    matchConditions:
      - name: evicts-a-holder
        expression: request.name.startsWith('gpupack-holder-')
