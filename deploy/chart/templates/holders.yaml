# This stays when borrowing is turned off, for the holders that still have sharers.
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: gpupack-holder
  labels: {{- include "gpupack.labels" "holder" | nindent 4 }}
description: Pods that hold a card for its sharers. Only the system's own classes are higher.
value: 1000000000
preemptionPolicy: Never
---
# The agent needs this namespace to allow privileged pods, so the right to create holders must reach no further.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: gpupack-holders
  labels: {{- include "gpupack.labels" "holder" | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}
  matchConditions:
    - name: by-gpupack
      expression: request.userInfo.username == 'system:serviceaccount:{{ .Release.Namespace }}:gpupack'
  validations:
    - expression: |-
        object.spec.?serviceAccountName.orValue('default') == 'default' &&
        !object.spec.?hostPID.orValue(false) && !object.spec.?hostIPC.orValue(false) &&
        !object.spec.?hostNetwork.orValue(false) && !has(object.spec.volumes) && !has(object.spec.initContainers) &&
        object.spec.containers.all(each,
          !has(each.command) && !has(each.args) && !has(each.envFrom) &&
          !each.?env.orValue([]).exists(variable, has(variable.valueFrom)) &&
          !each.?securityContext.?allowPrivilegeEscalation.orValue(true) &&
          !each.?securityContext.?privileged.orValue(false) && !each.?securityContext.?capabilities.?add.hasValue())
      reason: Forbidden
      message: gpupack may create only holders, which have no command, volume or privilege
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: gpupack-holders
  labels: {{- include "gpupack.labels" "holder" | nindent 4 }}
spec:
  policyName: gpupack-holders
  validationActions: [Deny]
