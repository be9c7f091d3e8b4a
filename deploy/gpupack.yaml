# Made from deploy/chart by `make manifests`. Set both images before applying it, as docs/start/install.md shows.
apiVersion: v1
kind: Namespace
metadata:
  name: gpupack
---
# Source: gpupack/templates/holders.yaml
# This stays when borrowing is turned off, for the holders that still have sharers.
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: gpupack-holder
  labels:
    app.kubernetes.io/name: gpupack
    app.kubernetes.io/component: holder
description: Pods that hold a card for its sharers. Only the system's own classes are higher.
value: 1000000000
preemptionPolicy: Never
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
# Source: gpupack/templates/agent-access.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: gpupack-agent
  namespace: "gpupack"
  labels:
    app.kubernetes.io/name: gpupack
    app.kubernetes.io/component: agent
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
          - nvidia.com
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
# Source: gpupack/templates/agent-access.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: gpupack-agent
  labels:
    app.kubernetes.io/name: gpupack
    app.kubernetes.io/component: agent
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [list, watch, patch]}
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
  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list, watch]}
  # Borrowing: a holder belongs to its Node, and a lost one's sharers are deleted
  - {apiGroups: [""], resources: [nodes], verbs: [get]}
  - {apiGroups: [""], resources: [pods], verbs: [delete]}
  # Asking an agent to measure; an admission policy limits this to one annotation
  - {apiGroups: [""], resources: [nodes], verbs: [patch]}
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
---
# Source: gpupack/templates/agent-access.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: gpupack-agent
  labels:
    app.kubernetes.io/name: gpupack
    app.kubernetes.io/component: agent
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: gpupack-agent}
subjects:
  - {kind: ServiceAccount, name: gpupack-agent, namespace: "gpupack"}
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
  # Holders
  - {apiGroups: [""], resources: [pods], verbs: [create, deletecollection]}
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
# Source: gpupack/templates/agent.yaml
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: gpupack-agent
  namespace: "gpupack"
  labels:
    app.kubernetes.io/name: gpupack
    app.kubernetes.io/component: agent
spec:
  updateStrategy:
    rollingUpdate: {maxUnavailable: 10%}
  selector:
    matchLabels:
      app.kubernetes.io/name: gpupack
      app.kubernetes.io/component: agent
  template:
    metadata:
      labels:
        app.kubernetes.io/name: gpupack
        app.kubernetes.io/component: agent
    spec:
      serviceAccountName: gpupack-agent
      # The driver names processes by the host's IDs.
      hostPID: true
      runtimeClassName: "nvidia"
      tolerations:
        - operator: Exists
      nodeSelector:
        kubernetes.io/os: linux
      # It stays through a MIG change, and lets go of the driver by itself. It keeps off nodes where the GPU Operator
      # installs no runtime: it could never start there.
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
              - matchExpressions:
                  - {key: "nvidia.com/gpu.present", operator: Exists}
                  - {key: "nvidia.com/gpu.present", operator: NotIn, values: ["false"]}
                  - {key: nvidia.com/gpu.deploy.operands, operator: NotIn, values: ["false"]}
                  - {key: nvidia.com/gpu.workload.config, operator: NotIn, values: [vm-passthrough, vm-vgpu]}
                  - {key: nvidia.com/gpu.deploy.sandbox-validator, operator: NotIn, values: ["true"]}
              - matchExpressions:
                  - {key: "nvidia.com/gpu.count", operator: Exists}
                  - {key: "nvidia.com/gpu.count", operator: NotIn, values: ["false"]}
                  - {key: nvidia.com/gpu.deploy.operands, operator: NotIn, values: ["false"]}
                  - {key: nvidia.com/gpu.workload.config, operator: NotIn, values: [vm-passthrough, vm-vgpu]}
                  - {key: nvidia.com/gpu.deploy.sandbox-validator, operator: NotIn, values: ["true"]}
              - matchExpressions:
                  - {key: "cloud.google.com/gke-accelerator", operator: Exists}
                  - {key: "cloud.google.com/gke-accelerator", operator: NotIn, values: ["false"]}
                  - {key: nvidia.com/gpu.deploy.operands, operator: NotIn, values: ["false"]}
                  - {key: nvidia.com/gpu.workload.config, operator: NotIn, values: [vm-passthrough, vm-vgpu]}
                  - {key: nvidia.com/gpu.deploy.sandbox-validator, operator: NotIn, values: ["true"]}
              - matchExpressions:
                  - {key: "k8s.amazonaws.com/accelerator", operator: Exists}
                  - {key: "k8s.amazonaws.com/accelerator", operator: NotIn, values: ["false"]}
                  - {key: nvidia.com/gpu.deploy.operands, operator: NotIn, values: ["false"]}
                  - {key: nvidia.com/gpu.workload.config, operator: NotIn, values: [vm-passthrough, vm-vgpu]}
                  - {key: nvidia.com/gpu.deploy.sandbox-validator, operator: NotIn, values: ["true"]}
              - matchExpressions:
                  - {key: "karpenter.k8s.aws/instance-gpu-manufacturer", operator: In, values: ["nvidia"]}
                  - {key: nvidia.com/gpu.deploy.operands, operator: NotIn, values: ["false"]}
                  - {key: nvidia.com/gpu.workload.config, operator: NotIn, values: [vm-passthrough, vm-vgpu]}
                  - {key: nvidia.com/gpu.deploy.sandbox-validator, operator: NotIn, values: ["true"]}
              - matchExpressions:
                  - {key: "eks.amazonaws.com/instance-gpu-manufacturer", operator: In, values: ["nvidia"]}
                  - {key: nvidia.com/gpu.deploy.operands, operator: NotIn, values: ["false"]}
                  - {key: nvidia.com/gpu.workload.config, operator: NotIn, values: [vm-passthrough, vm-vgpu]}
                  - {key: nvidia.com/gpu.deploy.sandbox-validator, operator: NotIn, values: ["true"]}
              - matchExpressions:
                  - {key: "kubernetes.azure.com/accelerator", operator: In, values: ["nvidia"]}
                  - {key: nvidia.com/gpu.deploy.operands, operator: NotIn, values: ["false"]}
                  - {key: nvidia.com/gpu.workload.config, operator: NotIn, values: [vm-passthrough, vm-vgpu]}
                  - {key: nvidia.com/gpu.deploy.sandbox-validator, operator: NotIn, values: ["true"]}
              - matchExpressions:
                  - {key: "karpenter.azure.com/sku-gpu-manufacturer", operator: In, values: ["nvidia"]}
                  - {key: nvidia.com/gpu.deploy.operands, operator: NotIn, values: ["false"]}
                  - {key: nvidia.com/gpu.workload.config, operator: NotIn, values: [vm-passthrough, vm-vgpu]}
                  - {key: nvidia.com/gpu.deploy.sandbox-validator, operator: NotIn, values: ["true"]}
      containers:
        - name: agent
          image: "registry.invalid/gpupack:0.1.0"
          imagePullPolicy: IfNotPresent
          args: [agent]
          env:
            - name: NODE_NAME
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
            - {name: "NVIDIA_DRIVER_CAPABILITIES", value: "utility"}
            - {name: "NVIDIA_MIG_MONITOR_DEVICES", value: "all"}
            - {name: "NVIDIA_VISIBLE_DEVICES", value: "runtime.nvidia.com/gpu=all"}
          volumeMounts:
            - {name: pod-resources, mountPath: /var/lib/kubelet/pod-resources, readOnly: true}
          resources:
            requests:
              cpu: 10m
              memory: 64Mi
          securityContext:
            # Only root may open the kubelet's socket.
            runAsUser: 0
            readOnlyRootFilesystem: true
            privileged: true
      volumes:
        # The folder, since the kubelet replaces its socket.
        - name: pod-resources
          hostPath: {path: "/var/lib/kubelet/pod-resources", type: Directory}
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
        checksum/config: 9c63ec85f989dd5eb79838ef6c1a67590d5f7d6191ad0a7ccb775e36bcd53674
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
            - --limiter-dir=/usr/lib/gpupack
            - --holder-namespace=gpupack
            - --holder-image=registry.k8s.io/pause:3.10
            - --holder-priority-class=gpupack-holder
            - --holder-cpu-limit=0
            - --holder-memory-limit=32Mi
            - --backstop-seconds=30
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
  # It hands pods that need DRA back to the default scheduler.
  - name: named.gpupack.io
    failurePolicy: Ignore
    admissionReviewVersions: [v1]
    sideEffects: None
    reinvocationPolicy: IfNeeded
    timeoutSeconds: 5
    clientConfig:
      service: {namespace: "gpupack", name: gpupack, port: 443, path: /mutate-plain}
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE], scope: Namespaced}
      - {apiGroups: [""], apiVersions: [v1], resources: [pods/ephemeralcontainers], operations: [UPDATE], scope: Namespaced}
    matchConditions:
      - name: names-our-scheduler
        expression: object.spec.?schedulerName.orValue('') == 'gpupack'
      - name: asks-for-no-share
        expression: |-
          !(object.spec.?containers.orValue([]) + object.spec.?initContainers.orValue([])).exists(c,
            c.?resources.?limits.orValue({}).exists(name, name.matches('^gpupack[.]io/')) ||
            c.?resources.?requests.orValue({}).exists(name, name.matches('^gpupack[.]io/')))
  # Without the webhook, these pods would not get their cards, and their debug containers would get all.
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
      - {apiGroups: [""], apiVersions: [v1], resources: [pods/ephemeralcontainers], operations: [UPDATE], scope: Namespaced}
    matchConditions:
      - name: asks-for-a-share
        expression: |-
          (object.spec.?containers.orValue([]) + object.spec.?initContainers.orValue([])).exists(c,
            c.?resources.?limits.orValue({}).exists(name, name.matches('^gpupack[.]io/')) ||
            c.?resources.?requests.orValue({}).exists(name, name.matches('^gpupack[.]io/')))
  # The next three still run without it, placed by the cluster's own scheduler.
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
      - {apiGroups: [""], apiVersions: [v1], resources: [pods/ephemeralcontainers], operations: [UPDATE], scope: Namespaced}
    matchConditions:
      - name: has-a-gpupack-annotation
        expression: object.?metadata.?annotations.orValue({}).exists(key, key.startsWith('gpupack.io/'))
      - name: asks-for-a-plugin-device
        expression: |-
          (object.spec.?containers.orValue([]) + object.spec.?initContainers.orValue([])).exists(c,
            c.?resources.?limits.orValue({}).exists(name, name.matches('^nvidia[.]com/(gpu([.]shared)?$|mig-)')) ||
            c.?resources.?requests.orValue({}).exists(name, name.matches('^nvidia[.]com/(gpu([.]shared)?$|mig-)')))
  # Every pod, since one that asks for no GPU is to see none.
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
      - {apiGroups: [""], apiVersions: [v1], resources: [pods/ephemeralcontainers], operations: [UPDATE], scope: Namespaced}
    namespaceSelector:
      matchLabels: {gpupack.io/enabled: "true"}
  # Pods that did not ask for gpupack. It takes them unless the cluster has GPUs that it cannot place.
  - name: plain.gpupack.io
    failurePolicy: Ignore
    admissionReviewVersions: [v1]
    sideEffects: None
    reinvocationPolicy: IfNeeded
    timeoutSeconds: 5
    clientConfig:
      service: {namespace: "gpupack", name: gpupack, port: 443, path: /mutate-plain}
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE], scope: Namespaced}
      - {apiGroups: [""], apiVersions: [v1], resources: [pods/ephemeralcontainers], operations: [UPDATE], scope: Namespaced}
    namespaceSelector:
      matchExpressions:
        - {key: gpupack.io/enabled, operator: NotIn, values: ["true", "false"]}
    matchConditions:
      - name: has-no-gpupack-annotation
        expression: |-
          !object.?metadata.?annotations.orValue({}).exists(key, key.startsWith('gpupack.io/'))
      - name: names-no-node
        expression: object.spec.?nodeName.orValue('') == ''
      # So that gpupack's holders never wait for the webhook.
      - name: names-no-scheduler
        expression: object.spec.?schedulerName.orValue('') in ['', 'default-scheduler']
      - name: asks-for-a-plugin-device
        expression: |-
          (object.spec.?containers.orValue([]) + object.spec.?initContainers.orValue([])).exists(c,
            c.?resources.?limits.orValue({}).exists(name, name.matches('^nvidia[.]com/(gpu([.]shared)?$|mig-)')) ||
            c.?resources.?requests.orValue({}).exists(name, name.matches('^nvidia[.]com/(gpu([.]shared)?$|mig-)')))
  # A drain waits until gpupack deletes a holder after its last sharer. A disruption budget could say that only by never
  # being met, which monitoring reports as a fault.
  - name: holders.gpupack.io
    failurePolicy: Fail
    admissionReviewVersions: [v1]
    sideEffects: None
    reinvocationPolicy: IfNeeded
    timeoutSeconds: 5
    clientConfig:
      service: {namespace: "gpupack", name: gpupack, port: 443, path: /guard}
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods/eviction], operations: [CREATE], scope: Namespaced}
    namespaceSelector:
      matchLabels: {kubernetes.io/metadata.name: "gpupack"}
    matchConditions:
      - name: evicts-a-holder
        expression: request.name.startsWith('gpupack-holder-')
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
# Source: gpupack/templates/agent-access.yaml
# RBAC cannot say "its own Node", but a pod's token names the node that the pod runs on.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: gpupack-agent
  labels:
    app.kubernetes.io/name: gpupack
    app.kubernetes.io/component: agent
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [nodes], operations: [UPDATE]}
  matchConditions:
    - name: by-the-agent
      expression: request.userInfo.username == 'system:serviceaccount:gpupack:gpupack-agent'
  variables:
    - name: before
      expression: oldObject.metadata.?annotations.orValue({})
    - name: after
      expression: object.metadata.?annotations.orValue({})
    - name: changed
      expression: |-
        variables.after.filter(key, !(key in variables.before) || variables.before[key] != variables.after[key]) +
        variables.before.filter(key, !(key in variables.after))
  validations:
    - expression: |-
        object.metadata.name in request.userInfo.?extra[?'authentication.kubernetes.io/node-name'].orValue([])
      reason: Forbidden
      message: the agent may change only the Node that it runs on
    - expression: |-
        variables.changed.all(key, key in ['gpupack.io/inventory', 'internal.gpupack.io/report']) &&
        object.spec == oldObject.spec &&
        object.metadata.?labels == oldObject.metadata.?labels &&
        object.metadata.?finalizers == oldObject.metadata.?finalizers &&
        object.metadata.?ownerReferences == oldObject.metadata.?ownerReferences &&
        object.metadata.?generateName == oldObject.metadata.?generateName
      reason: Forbidden
      message: the agent may change only its two annotations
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
    - name: asksForShare
      expression: |-
        (object.spec.?containers.orValue([]) + object.spec.?initContainers.orValue([])).exists(c,
          c.?resources.?limits.orValue({}).exists(name, name.matches('^gpupack[.]io/')) ||
          c.?resources.?requests.orValue({}).exists(name, name.matches('^gpupack[.]io/')))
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
# Source: gpupack/templates/backstop.yaml
# gpupack writes to a Node only to ask its agent for a fresh measurement.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: gpupack-backstop
  labels:
    app.kubernetes.io/name: gpupack
    app.kubernetes.io/component: scheduler
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [nodes], operations: [UPDATE]}
  matchConditions:
    - name: by-gpupack
      expression: request.userInfo.username == 'system:serviceaccount:gpupack:gpupack'
  variables:
    - name: before
      expression: oldObject.metadata.?annotations.orValue({})
    - name: after
      expression: object.metadata.?annotations.orValue({})
    - name: changed
      expression: |-
        variables.after.filter(key, !(key in variables.before) || variables.before[key] != variables.after[key]) +
        variables.before.filter(key, !(key in variables.after))
  validations:
    - expression: |-
        variables.changed.all(key, key == 'internal.gpupack.io/measure') &&
        object.spec == oldObject.spec &&
        object.metadata.?labels == oldObject.metadata.?labels &&
        object.metadata.?finalizers == oldObject.metadata.?finalizers &&
        object.metadata.?ownerReferences == oldObject.metadata.?ownerReferences &&
        object.metadata.?generateName == oldObject.metadata.?generateName
      reason: Forbidden
      message: gpupack may change only one annotation of a Node
---
# Source: gpupack/templates/holders.yaml
# The agent needs this namespace to allow privileged pods, so the right to create holders must reach no further.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: gpupack-holders
  labels:
    app.kubernetes.io/name: gpupack
    app.kubernetes.io/component: holder
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}
  matchConditions:
    - name: by-gpupack
      expression: request.userInfo.username == 'system:serviceaccount:gpupack:gpupack'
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
# Source: gpupack/templates/agent-access.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: gpupack-agent
  labels:
    app.kubernetes.io/name: gpupack
    app.kubernetes.io/component: agent
spec:
  policyName: gpupack-agent
  validationActions: [Deny]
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
---
# Source: gpupack/templates/backstop.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: gpupack-backstop
  labels:
    app.kubernetes.io/name: gpupack
    app.kubernetes.io/component: scheduler
spec:
  policyName: gpupack-backstop
  validationActions: [Deny]
---
# Source: gpupack/templates/holders.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: gpupack-holders
  labels:
    app.kubernetes.io/name: gpupack
    app.kubernetes.io/component: holder
spec:
  policyName: gpupack-holders
  validationActions: [Deny]
