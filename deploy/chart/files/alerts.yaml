# Prometheus rules. Every replica reports the whole cluster, so the figures are taken from the one that leads.
groups:
  - name: gpupack
    rules:
      - alert: GpupackHasNoLeader
        expr: absent(gpupack_leading == 1)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No gpupack replica leads, so no GPU pod can be scheduled, or else Prometheus does not scrape them.
      - alert: GpupackBindsFail
        expr: >-
          sum(rate(gpupack_bind_failures_total[10m]))
          / sum(rate(gpupack_request_duration_seconds_count{verb="bind"}[10m])) > 0.2
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of binds fail. gpupack's log has the reasons."
      - alert: GpupackCardUnhealthy
        expr: max by (model) (gpupack_unhealthy_gpus and on (job, instance) (gpupack_leading == 1)) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Unhealthy {{ $labels.model }} cards: {{ $value }}. /state says which and why."
      - alert: GpupackPodsOveruse
        expr: max(gpupack_overusing_pods and on (job, instance) (gpupack_leading == 1)) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Pods that use more GPU memory than they booked: {{ $value }}. /state says which."
      - alert: GpupackPodsWaitWhileMemoryIsStranded
        expr: >-
          sum(gpupack_stranded_memory_bytes and on (job, instance) (gpupack_leading == 1))
          / sum(gpupack_capacity_memory_bytes and on (job, instance) (gpupack_leading == 1)) > 0.15
          and on () (gpupack_pods{state="pending"} > 0)
        for: 1h
        labels: {severity: info}
        annotations:
          summary: "GPU pods are pending while {{ $value | humanizePercentage }} of GPU memory is stranded."
