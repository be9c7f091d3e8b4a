{{- if .Values.agent.enabled }}
{{- with include "gpupack.missingRuntimeClass" . }}{{ fail . }}{{ end }}
{{- $allDevices := include "gpupack.agentDevice" . }}
{{- $annotations := dict }}
{{- if .Values.devices.cdiAnnotations }}{{ $_ := set $annotations "nvidia.cdi.k8s.io/container.agent" $allDevices }}{{ end }}
{{- if include "gpupack.openshift" . }}{{ $_ := set $annotations "openshift.io/required-scc" "privileged" }}{{ end }}
{{- /* NVIDIA's runtime adds the driver's library and every card, and the kubelet counts none as taken. */}}
{{- $env := dict "NVIDIA_VISIBLE_DEVICES" $allDevices "NVIDIA_DRIVER_CAPABILITIES" "utility" "NVIDIA_MIG_MONITOR_DEVICES" "all" }}
{{- if .Values.agent.driverLibraries }}{{ $_ := set $env "LD_LIBRARY_PATH" "/driver" }}{{ end -}}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: gpupack-agent
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "gpupack.labels" "agent" | nindent 4 }}
spec:
  updateStrategy:
    rollingUpdate: {maxUnavailable: 10%}
  selector:
    matchLabels: {{- include "gpupack.labels" "agent" | nindent 6 }}
  template:
    metadata:
      labels: {{- include "gpupack.podLabels" (list . "agent") | nindent 8 }}
      {{- with $annotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: gpupack-agent
      # The driver names processes by the host's IDs.
      hostPID: true
      {{- with .Values.devices.runtimeClass }}
      runtimeClassName: {{ quote . }}
      {{- end }}
      {{- with .Values.imagePullSecrets }}
      imagePullSecrets: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- with .Values.agent.priorityClassName }}
      priorityClassName: {{ quote . }}
      {{- end }}
      {{- /* `helm upgrade --reuse-values` brings no defaults for values that the last release lacked. */}}
      tolerations: {{- dig "tolerations" (list (dict "operator" "Exists")) .Values.agent | toYaml | nindent 8 }}
      nodeSelector: {{- merge (dict "kubernetes.io/os" "linux") (.Values.agent.nodeSelector | default dict) | toYaml | nindent 8 }}
      # It stays through a MIG change, and lets go of the driver by itself. It keeps off nodes where the GPU Operator
      # installs no runtime: it could never start there.
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
              {{- range .Values.agent.nodeLabels }}
              - matchExpressions:
                  {{- $label := splitList "=" . }}
                  {{- if rest $label }}
                  - {key: {{ first $label | quote }}, operator: In, values: [{{ last $label | quote }}]}
                  {{- else }}
                  - {key: {{ quote . }}, operator: Exists}
                  - {key: {{ quote . }}, operator: NotIn, values: ["false"]}
                  {{- end }}
                  - {key: nvidia.com/gpu.deploy.operands, operator: NotIn, values: ["false"]}
                  - {key: nvidia.com/gpu.workload.config, operator: NotIn, values: [vm-passthrough, vm-vgpu]}
                  {{- /* Marks a node for virtual machines when they are the default. Other nodes may have it empty. */}}
                  - {key: nvidia.com/gpu.deploy.sandbox-validator, operator: NotIn, values: ["true"]}
              {{- end }}
      containers:
        - name: agent
          image: {{ include "gpupack.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args: [agent]
          env:
            - name: NODE_NAME
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
            {{- range $name, $value := mergeOverwrite $env (.Values.agent.env | default dict) }}
            - {name: {{ quote $name }}, value: {{ include "gpupack.text" $value | quote }}}
            {{- end }}
          volumeMounts:
            - {name: pod-resources, mountPath: /var/lib/kubelet/pod-resources, readOnly: true}
            {{- if .Values.agent.driverLibraries }}
            - {name: driver, mountPath: /driver, readOnly: true}
            {{- end }}
          resources: {{- toYaml .Values.agent.resources | nindent 12 }}
          securityContext:
            # Only root may open the kubelet's socket.
            runAsUser: 0
            readOnlyRootFilesystem: true
            {{- if .Values.agent.privileged }}
            privileged: true
            {{- else }}
            # For reading MIG slices, where the runtime adds their monitor device.
            capabilities: {drop: [ALL], add: [SYS_ADMIN]}
            seccompProfile: {type: RuntimeDefault}
            {{- end }}
      volumes:
        # The folder, since the kubelet replaces its socket.
        - name: pod-resources
          hostPath: {path: {{ quote .Values.agent.podResources }}, type: Directory}
        {{- with .Values.agent.driverLibraries }}
        - name: driver
          hostPath: {path: {{ quote . }}, type: Directory}
        {{- end }}
{{- end }}
