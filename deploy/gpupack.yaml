# Made from deploy/chart by `make manifests`. Set both images before applying it, as docs/install.md shows.
apiVersion: v1
kind: Namespace
metadata:
  name: gpupack
---
# Source: gpupack/templates/deployment.yaml
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: gpupack
  namespace: "gpupack"
  labels:
    app.kubernetes.io/name: gpupack
    app.kubernetes.io/component: scheduler
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: gpupack
      app.kubernetes.io/component: scheduler
---
# Source: gpupack/templates/rbac.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: gpupack
  namespace: "gpupack"
  labels:
    app.kubernetes.io/name: gpupack
    app.kubernetes.io/component: scheduler
---
# Source: gpupack/templates/webhook.yaml
# gpupack fills in this Secret's data and each caBundle below. They are left out so that upgrades keep them.
apiVersion: v1
kind: Secret
metadata:
  name: gpupack-webhook
  namespace: "gpupack"
  labels:
    app.kubernetes.io/name: gpupack
    app.kubernetes.io/component: webhook
type: Opaque
---
# Source: gpupack/templates/deployment.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  name: gpupack-scheduler
  namespace: "gpupack"
  labels:
    app.kubernetes.io/name: gpupack
    app.kubernetes.io/component: scheduler
data:
  kube-scheduler.yaml: |
    apiVersion: kubescheduler.config.k8s.io/v1
    clientConnection:
      burst: 1000
      qps: 500
    extenders:
    - bindVerb: bind
      filterVerb: filter
      httpTimeout: 10s
      ignorable: false
      nodeCacheCapable: true
      preemptVerb: preempt
      prioritizeVerb: prioritize
      urlPrefix: http://127.0.0.1:8888
      weight: 1
    kind: KubeSchedulerConfiguration
    leaderElection:
      leaderElect: true
      leaseDuration: 10s
      renewDeadline: 7s
      resourceName: gpupack-scheduler
      resourceNamespace: gpupack
      retryPeriod: 1s
    percentageOfNodesToScore: 100
    podMaxBackoffSeconds: 3
    profiles:
    - pluginConfig:
      - args:
          ignoredResourceGroups:
          - gpupack.io
        name: NodeResourcesFit
      - args:
          defaultConstraints: []
          defaultingType: List
        name: PodTopologySpread
      plugins:
        multiPoint:
          enabled:
          - name: TaintToleration
            weight: 300
          - name: NodeAffinity
            weight: 200
          - name: PodTopologySpread
            weight: 200
          - name: InterPodAffinity
            weight: 200
        preScore:
          disabled:
          - name: NodeResourcesFit
          - name: NodeResourcesBalancedAllocation
        score:
          disabled:
          - name: NodeResourcesFit
          - name: NodeResourcesBalancedAllocation
          - name: ImageLocality
      schedulerName: gpupack
---
# Source: gpupack/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: gpupack
  labels:
    app.kubernetes.io/name: gpupack
    app.kubernetes.io/component: scheduler
rules:
  # Counting and binding
  - {apiGroups: [""], resources: [nodes], verbs: [list, watch]}
  - {apiGroups: [""], resources: [pods], verbs: [get, list, watch, patch]}
  - {apiGroups: [""], resources: [pods/status], verbs: [patch]}
  - {apiGroups: [""], resources: [pods/binding], verbs: [create]}
  # Preemption
  - {apiGroups: [""], resources: [pods/eviction, events], verbs: [create]}
  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list]}
  # Who may see pod names in /state
  - {apiGroups: [authentication.k8s.io], resources: [tokenreviews], verbs: [create]}
  - {apiGroups: [authorization.k8s.io], resources: [subjectaccessreviews], verbs: [create]}
  # The webhook's caBundle
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    resourceNames: [gpupack]
    verbs: [get, patch]
---
# Source: gpupack/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: gpupack
  labels:
    app.kubernetes.io/name: gpupack
    app.kubernetes.io/component: scheduler
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "gpupack"}
subjects:
  - {kind: ServiceAccount, name: gpupack, namespace: "gpupack"}
---
# Source: gpupack/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: gpupack-kube-scheduler
  labels:
    app.kubernetes.io/name: gpupack
    app.kubernetes.io/component: scheduler
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "system:kube-scheduler"}
subjects:
  - {kind: ServiceAccount, name: gpupack, namespace: "gpupack"}
---
# Source: gpupack/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: gpupack-volume-scheduler
  labels:
    app.kubernetes.io/name: gpupack
    app.kubernetes.io/component: scheduler
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "system:volume-scheduler"}
subjects:
  - {kind: ServiceAccount, name: gpupack, namespace: "gpupack"}
---
# Source: gpupack/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: gpupack
  namespace: "gpupack"
  labels:
    app.kubernetes.io/name: gpupack
    app.kubernetes.io/component: scheduler
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [gpupack, gpupack-scheduler]
    verbs: [get, update]
  - {apiGroups: [""], resources: [secrets], resourceNames: [gpupack-webhook], verbs: [get, patch]}
---
# Source: gpupack/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: gpupack
  namespace: "gpupack"
  labels:
    app.kubernetes.io/name: gpupack
    app.kubernetes.io/component: scheduler
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: gpupack}
subjects:
  - {kind: ServiceAccount, name: gpupack, namespace: "gpupack"}
---
# Source: gpupack/templates/deployment.yaml
apiVersion: v1
kind: Service
metadata:
  name: gpupack
  namespace: "gpupack"
  labels:
    app.kubernetes.io/name: gpupack
    app.kubernetes.io/component: scheduler
spec:
  selector:
    app.kubernetes.io/name: gpupack
    app.kubernetes.io/component: scheduler
  ports:
    - {name: status, port: 80, targetPort: status}
    - {name: webhook, port: 443, targetPort: webhook}
---
# Source: gpupack/templates/deployment.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: gpupack
  namespace: "gpupack"
  labels:
    app.kubernetes.io/name: gpupack
    app.kubernetes.io/component: scheduler
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels:
      app.kubernetes.io/name: gpupack
      app.kubernetes.io/component: scheduler
  template:
    metadata:
      labels:
        app.kubernetes.io/name: gpupack
        app.kubernetes.io/component: scheduler
      annotations:
        # kube-scheduler reads its configuration only at start.
        checksum/config: dd2fe7f79851da89e12f2fa3e586aa119aca32431d292daa097cf036469bd8fa
    spec:
      serviceAccountName: gpupack
      nodeSelector:
        kubernetes.io/os: linux
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: gpupack
              app.kubernetes.io/component: scheduler
      containers:
        - name: gpupack
          image: "registry.invalid/gpupack:0.1.0"
          imagePullPolicy: IfNotPresent
          args:
            - serve
            - --shortlist
            - --lease=gpupack/gpupack
            - --scheduler-lease=gpupack/gpupack-scheduler
            - --status-listen=0.0.0.0:8080
            - --webhook-listen=0.0.0.0:8443
            - --webhook-name=gpupack
            - --webhook-secret=gpupack/gpupack-webhook
            - --scheduler-name=gpupack
            - --runtime-class=nvidia
            - --device-prefix=runtime.nvidia.com/gpu=
            - --tolerations=nvidia.com/gpu
          ports:
            - {name: status, containerPort: 8080}
            - {name: webhook, containerPort: 8443}
          readinessProbe:
            httpGet: {port: status, path: /readyz}
            periodSeconds: 2
            timeoutSeconds: 2
          livenessProbe:
            httpGet: {port: status, path: /healthz}
            timeoutSeconds: 5
          lifecycle:
            # The webhook keeps answering until the API server has seen this pod leave the Service.
            preStop: {sleep: {seconds: 5}}
          resources:
            requests:
              cpu: 100m
              memory: 128Mi
          securityContext:
            runAsNonRoot: true
            runAsUser: 65532
            runAsGroup: 65532
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
        - name: kube-scheduler
          image: "registry.k8s.io/kube-scheduler:v1.34.3"
          imagePullPolicy: IfNotPresent
          command: [kube-scheduler]
          args:
            - --config=/etc/gpupack/kube-scheduler.yaml
            # Its own port takes no client certificates, so it needs nothing from kube-system.
            - --authentication-skip-lookup
          livenessProbe:
            httpGet: {port: 10259, path: /healthz, scheme: HTTPS}
            initialDelaySeconds: 30
            timeoutSeconds: 5
          volumeMounts:
            - {name: config, mountPath: /etc/gpupack, readOnly: true}
          resources:
            requests:
              cpu: 100m
              memory: 256Mi
          securityContext:
            runAsNonRoot: true
            runAsUser: 65532
            runAsGroup: 65532
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
      volumes:
        - name: config
          configMap: {name: gpupack-scheduler}
---
# Source: gpupack/templates/webhook.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: gpupack
  labels:
    app.kubernetes.io/name: gpupack
    app.kubernetes.io/component: webhook
webhooks:
  # Without the webhook, these pods would not get their cards.
  - name: shares.gpupack.io
    failurePolicy: Fail
    admissionReviewVersions: [v1]
    sideEffects: None
    reinvocationPolicy: IfNeeded
    timeoutSeconds: 5
    clientConfig:
      service: {namespace: "gpupack", name: gpupack, port: 443, path: /mutate}
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE], scope: Namespaced}
    matchConditions:
      - name: asks-for-a-share
        expression: |-
          (object.spec.?containers.orValue([]) + object.spec.?initContainers.orValue([])).exists(c,
            c.?resources.?limits.orValue({}).exists(name, name.matches('^gpupack[.]io/')) ||
            c.?resources.?requests.orValue({}).exists(name, name.matches('^gpupack[.]io/')))
  # The rest still run without it, placed by the cluster's own scheduler.
  - name: annotated.gpupack.io
    failurePolicy: Ignore
    admissionReviewVersions: [v1]
    sideEffects: None
    reinvocationPolicy: IfNeeded
    timeoutSeconds: 5
    clientConfig:
      service: {namespace: "gpupack", name: gpupack, port: 443, path: /mutate}
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE], scope: Namespaced}
    matchConditions:
      - name: has-a-gpupack-annotation
        expression: object.?metadata.?annotations.orValue({}).exists(key, key.startsWith('gpupack.io/'))
      - name: asks-for-a-plugin-device
        expression: |-
          (object.spec.?containers.orValue([]) + object.spec.?initContainers.orValue([])).exists(c,
            c.?resources.?limits.orValue({}).exists(name, name.matches('^nvidia[.]com/(gpu([.]shared)?$|mig-)')) ||
            c.?resources.?requests.orValue({}).exists(name, name.matches('^nvidia[.]com/(gpu([.]shared)?$|mig-)')))
  - name: namespaces.gpupack.io
    failurePolicy: Ignore
    admissionReviewVersions: [v1]
    sideEffects: None
    reinvocationPolicy: IfNeeded
    timeoutSeconds: 5
    clientConfig:
      service: {namespace: "gpupack", name: gpupack, port: 443, path: /mutate}
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE], scope: Namespaced}
    namespaceSelector:
      matchLabels: {gpupack.io/enabled: "true"}
    matchConditions:
      - name: asks-for-a-plugin-device
        expression: |-
          (object.spec.?containers.orValue([]) + object.spec.?initContainers.orValue([])).exists(c,
            c.?resources.?limits.orValue({}).exists(name, name.matches('^nvidia[.]com/(gpu([.]shared)?$|mig-)')) ||
            c.?resources.?requests.orValue({}).exists(name, name.matches('^nvidia[.]com/(gpu([.]shared)?$|mig-)')))
---
# Source: gpupack/templates/rbac.yaml
# Outside kube-system, Lease renewals would otherwise queue behind a burst of binds.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: gpupack-leases
  labels:
    app.kubernetes.io/name: gpupack
    app.kubernetes.io/component: scheduler
spec:
  priorityLevelConfiguration: {name: leader-election}
  matchingPrecedence: 200
  distinguisherMethod: {type: ByUser}
  rules:
    - subjects:
        - kind: ServiceAccount
          serviceAccount: {name: gpupack, namespace: "gpupack"}
      resourceRules:
        - apiGroups: [coordination.k8s.io]
          resources: [leases]
          namespaces: ["gpupack"]
          verbs: [get, create, update]
---
# Source: gpupack/templates/annotation-policy.yaml
# A pod's annotations are the only record of its booking. The API server guards them itself, so that gpupack's
# absence blocks no update.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: gpupack-annotations
  labels:
    app.kubernetes.io/name: gpupack
    app.kubernetes.io/component: webhook
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods, pods/status], operations: [UPDATE]}
  matchConditions:
    - name: not-by-gpupack
      expression: request.userInfo.username != 'system:serviceaccount:gpupack:gpupack'
    - name: changes-annotations
      expression: object.metadata.?annotations.orValue({}) != oldObject.metadata.?annotations.orValue({})
  variables:
    - name: before
      expression: oldObject.metadata.?annotations.orValue({})
    - name: after
      expression: object.metadata.?annotations.orValue({})
    - name: changed
      expression: |-
        variables.after.filter(key, !(key in variables.before) || variables.before[key] != variables.after[key]) +
        variables.before.filter(key, !(key in variables.after))
    - name: guarded
      expression: |-
        variables.changed.filter(key, key == 'gpupack.io/allocation' ||
          key.matches('^(devices|memory-mib|memory-fraction|internal)[.]gpupack[.]io/'))
  validations:
    - expression: size(variables.guarded) == 0
      reason: Forbidden
      messageExpression: |-
        'only gpupack may write the annotation ' + variables.guarded[0] + '; for other devices, replace the pod'
---
# Source: gpupack/templates/annotation-policy.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: gpupack-annotations
  labels:
    app.kubernetes.io/name: gpupack
    app.kubernetes.io/component: webhook
spec:
  policyName: gpupack-annotations
  validationActions: [Deny]
