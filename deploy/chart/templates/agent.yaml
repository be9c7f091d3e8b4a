{{- if .Values.agent.enabled }}
{{- $allDevices := printf "%sall" .Values.devices.prefix }}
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
      labels: {{- include "gpupack.labels" "agent" | nindent 8 }}
      {{- if .Values.devices.cdiAnnotations }}
      annotations:
        nvidia.cdi.k8s.io/container.agent: {{ quote $allDevices }}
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
      tolerations: [{operator: Exists}]
      nodeSelector: {kubernetes.io/os: linux}
      # It stays through a MIG change, and lets go of the driver by itself.
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
              {{- range .Values.agent.nodeLabels }}
              - matchExpressions:
                  - {key: {{ quote . }}, operator: Exists}
                  - {key: {{ quote . }}, operator: NotIn, values: ["false"]}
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
            - {name: {{ quote $name }}, value: {{ ternary $value (toJson $value) (kindIs "string" $value) | quote }}}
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
            # For reading MIG slices.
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
