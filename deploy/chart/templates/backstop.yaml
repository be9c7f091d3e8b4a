{{- if dig "backstop" "enabled" true .Values.AsMap -}}
# gpupack writes to a Node only to ask its agent for a fresh measurement.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: gpupack-backstop
  labels: {{- include "gpupack.labels" "scheduler" | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [nodes], operations: [UPDATE]}
  matchConditions:
    - name: by-gpupack
      expression: request.userInfo.username == 'system:serviceaccount:{{ .Release.Namespace }}:gpupack'
  variables: {{- include "gpupack.changedAnnotations" . | nindent 4 }}
  validations:
    - expression: |-
        variables.changed.all(key, key == 'internal.gpupack.io/measure') &&
        {{- include "gpupack.onlyAnnotationsChanged" . | nindent 8 }}
      reason: Forbidden
      message: gpupack may change only one annotation of a Node
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: gpupack-backstop
  labels: {{- include "gpupack.labels" "scheduler" | nindent 4 }}
spec:
  policyName: gpupack-backstop
  validationActions: [Deny]
{{- end }}
