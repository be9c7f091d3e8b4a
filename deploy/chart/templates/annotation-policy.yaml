# A pod's annotations are the only record of its booking. The API server guards them itself, so that gpupack's
# absence blocks no update.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: gpupack-annotations
  labels: {{- include "gpupack.labels" "webhook" | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods, pods/status], operations: [UPDATE]}
  matchConditions:
    - name: not-by-gpupack
      expression: request.userInfo.username != 'system:serviceaccount:{{ .Release.Namespace }}:gpupack'
    - name: changes-annotations
      expression: object.metadata.?annotations.orValue({}) != oldObject.metadata.?annotations.orValue({})
  variables: {{- include "gpupack.changedAnnotations" . | nindent 4 }}
    - name: asksForShare
      expression: |- {{- include "gpupack.asksFor" "^gpupack[.]io/" | nindent 8 }}
    - name: guarded
      expression: |-
        variables.changed.filter(key, key == 'gpupack.io/allocation' ||
          key.matches('^(devices|memory-mib|memory-fraction|limits|container|internal)[.]gpupack[.]io/') ||
          key.startsWith('nvidia.cdi.k8s.io/container.') && variables.asksForShare)
  validations:
    - expression: size(variables.guarded) == 0
      reason: Forbidden
      messageExpression: |-
        'only gpupack may write the annotation ' + variables.guarded[0] + '; for other devices, replace the pod'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: gpupack-annotations
  labels: {{- include "gpupack.labels" "webhook" | nindent 4 }}
spec:
  policyName: gpupack-annotations
  validationActions: [Deny]
