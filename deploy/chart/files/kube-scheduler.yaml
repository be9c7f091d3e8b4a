# A second kube-scheduler, for pods with `schedulerName: gpupack`. It runs beside `gpupack serve`, in one pod:
#   kube-scheduler --config kube-scheduler.yaml
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration

leaderElection:
  leaderElect: true
  # The default name belongs to the cluster's own scheduler.
  resourceName: gpupack-scheduler
  resourceNamespace: kube-system
  # Shorter than the defaults of 15, 10 and 2 s, so that binding resumes within 20 s of the leading pod's death.
  leaseDuration: 10s
  renewDeadline: 7s
  retryPeriod: 1s

# A pod that met a handover tries again this soon, rather than after 10 s.
podMaxBackoffSeconds: 3

clientConnection:
  # The default of 50 a second would pace a burst. Outside a cluster, add `kubeconfig: FILE`.
  qps: 500
  burst: 1000

# A sample of the nodes would hide the best card, or the only one that fits.
percentageOfNodesToScore: 100

profiles:
  - schedulerName: gpupack
    plugins:
      # gpupack adds at most 100 to a node's score, and each of these adds 0 to 100 times its weight. With the default
      # weights multiplied by 100, the slightest of a pod's own preferences beats packing.
      multiPoint:
        enabled:
          - {name: TaintToleration, weight: 300}
          - {name: NodeAffinity, weight: 200}
          - {name: PodTopologySpread, weight: 200}
          - {name: InterPodAffinity, weight: 200}
      # These would pull pods towards empty nodes or cached images. NodeResourcesFit still filters.
      preScore:
        disabled:
          - name: NodeResourcesFit
          - name: NodeResourcesBalancedAllocation
      score:
        disabled:
          - name: NodeResourcesFit
          - name: NodeResourcesBalancedAllocation
          - name: ImageLocality
    pluginConfig:
      - name: NodeResourcesFit
        args:
          # gpupack counts these, card by card. It is then offered full nodes too, and picks victims on them.
          ignoredResourceGroups: [gpupack.io, nvidia.com]
      - name: PodTopologySpread
        args:
          # Spread only the pods that ask for it, not every Deployment's.
          defaultingType: List
          defaultConstraints: []

extenders:
  # There is no managedResources list: it takes exact names, and MIG profiles are open-ended.
  - urlPrefix: http://127.0.0.1:8888
    filterVerb: filter
    prioritizeVerb: prioritize
    bindVerb: bind
    preemptVerb: preempt
    weight: 1
    httpTimeout: 10s
    # Send names, not whole Node objects.
    nodeCacheCapable: true
    # Were it ignorable, a pod that gpupack refused to bind would be bound anyway, with no card.
    ignorable: false
