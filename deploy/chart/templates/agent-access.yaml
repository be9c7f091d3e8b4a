{{- if .Values.agent.enabled -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: gpupack-agent
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "gpupack.labels" "agent" | nindent 4 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: gpupack-agent
  labels: {{- include "gpupack.labels" "agent" | nindent 4 }}
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [list, watch, patch]}
  {{- if include "gpupack.openshift" . }}
  - {apiGroups: [security.openshift.io], resources: [securitycontextconstraints], resourceNames: [privileged], verbs: [use]}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: gpupack-agent
  labels: {{- include "gpupack.labels" "agent" | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: gpupack-agent}
subjects:
  - {kind: ServiceAccount, name: gpupack-agent, namespace: {{ .Release.Namespace | quote }}}
---
# RBAC cannot say "its own Node", but a pod's token names the node that the pod runs on.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: gpupack-agent
  labels: {{- include "gpupack.labels" "agent" | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [nodes], operations: [UPDATE]}
  matchConditions:
    - name: by-the-agent
      expression: request.userInfo.username == 'system:serviceaccount:{{ .Release.Namespace }}:gpupack-agent'
  variables: {{- include "gpupack.changedAnnotations" . | nindent 4 }}
  validations:
    - expression: |-
        object.metadata.name in request.userInfo.?extra[?'authentication.kubernetes.io/node-name'].orValue([])
      reason: Forbidden
      message: the agent may change only the Node that it runs on
    - expression: |-
        variables.changed.all(key, key in ['gpupack.io/inventory', 'internal.gpupack.io/report']) &&
        {{- include "gpupack.onlyAnnotationsChanged" . | nindent 8 }}
      reason: Forbidden
      message: the agent may change only its two annotations
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: gpupack-agent
  labels: {{- include "gpupack.labels" "agent" | nindent 4 }}
spec:
  policyName: gpupack-agent
  validationActions: [Deny]
{{- end }}
