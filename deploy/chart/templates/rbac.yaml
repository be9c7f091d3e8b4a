apiVersion: v1
kind: ServiceAccount
metadata:
  name: gpupack
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "gpupack.labels" "scheduler" | nindent 4 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: gpupack
  labels: {{- include "gpupack.labels" "scheduler" | nindent 4 }}
rules:
  # Counting and binding
  - {apiGroups: [""], resources: [nodes], verbs: [list, watch]}
  - {apiGroups: [""], resources: [pods], verbs: [get, list, watch, patch]}
  - {apiGroups: [""], resources: [pods/status], verbs: [patch]}
  - {apiGroups: [""], resources: [pods/binding], verbs: [create]}
  # Preemption
  - {apiGroups: [""], resources: [pods/eviction, events], verbs: [create]}
  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list, watch]}
  # Borrowing: a holder belongs to its Node, and a lost one's sharers are deleted
  - {apiGroups: [""], resources: [nodes], verbs: [get]}
  - {apiGroups: [""], resources: [pods], verbs: [delete]}
  {{- if dig "backstop" "enabled" true .Values.AsMap }}
  # Asking an agent to measure; an admission policy limits this to one annotation
  - {apiGroups: [""], resources: [nodes], verbs: [patch]}
  {{- end }}
  # The limiter's files, in each namespace that has a fraction
  - {apiGroups: [""], resources: [configmaps], resourceNames: [gpupack-limiter], verbs: [list, watch, create, patch]}
  # Who may see pod names in /state
  - {apiGroups: [authentication.k8s.io], resources: [tokenreviews], verbs: [create]}
  - {apiGroups: [authorization.k8s.io], resources: [subjectaccessreviews], verbs: [create]}
  # The cards that NVIDIA's DRA driver serves, and their pods
  - {apiGroups: [resource.k8s.io], resources: [deviceclasses], verbs: [list]}
  - {apiGroups: [resource.k8s.io], resources: [resourceslices, resourceclaims], verbs: [list, watch]}
  # The webhook's caBundle
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    resourceNames: [gpupack]
    verbs: [get, patch]
{{- /* What kube-scheduler needs changes with each version, and the cluster keeps its own two roles current. */}}
{{- range $role := list "gpupack" "system:kube-scheduler" "system:volume-scheduler" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ replace "system:" "gpupack-" $role }}
  labels: {{- include "gpupack.labels" "scheduler" | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ quote $role }}}
subjects:
  - {kind: ServiceAccount, name: gpupack, namespace: {{ $.Release.Namespace | quote }}}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: gpupack
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "gpupack.labels" "scheduler" | nindent 4 }}
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [gpupack, gpupack-scheduler]
    verbs: [get, update]
  - {apiGroups: [""], resources: [secrets], resourceNames: [gpupack-webhook], verbs: [get, patch]}
  # Holders
  - {apiGroups: [""], resources: [pods], verbs: [{{ if .Values.borrowing.enabled }}create, {{ end }}deletecollection]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: gpupack
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "gpupack.labels" "scheduler" | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: gpupack}
subjects:
  - {kind: ServiceAccount, name: gpupack, namespace: {{ .Release.Namespace | quote }}}
---
# Outside kube-system, Lease renewals would otherwise queue behind a burst of binds.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: gpupack-leases
  labels: {{- include "gpupack.labels" "scheduler" | nindent 4 }}
spec:
  priorityLevelConfiguration: {name: leader-election}
  matchingPrecedence: 200
  distinguisherMethod: {type: ByUser}
  rules:
    - subjects:
        - kind: ServiceAccount
          serviceAccount: {name: gpupack, namespace: {{ .Release.Namespace | quote }}}
      resourceRules:
        - apiGroups: [coordination.k8s.io]
          resources: [leases]
          namespaces: [{{ .Release.Namespace | quote }}]
          verbs: [get, create, update]
