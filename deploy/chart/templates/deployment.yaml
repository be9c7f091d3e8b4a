apiVersion: v1
kind: ConfigMap
metadata:
  name: gpupack-scheduler
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "gpupack.labels" "scheduler" | nindent 4 }}
data:
  kube-scheduler.yaml: | {{- include "gpupack.schedulerConfig" . | nindent 4 }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: gpupack
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "gpupack.labels" "scheduler" | nindent 4 }}
spec:
  replicas: {{ .Values.replicas }}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: {{- include "gpupack.labels" "scheduler" | nindent 6 }}
  template:
    metadata:
      labels: {{- include "gpupack.podLabels" (list . "scheduler") | nindent 8 }}
      annotations:
        # kube-scheduler reads its configuration only at start.
        checksum/config: {{ include "gpupack.schedulerConfig" . | sha256sum }}
        {{- if include "gpupack.openshift" . }}
        # The SCC that supplies a user ID. The scheduler's image would run as root.
        openshift.io/required-scc: restricted-v2
        {{- end }}
        {{- with .Values.podAnnotations }}{{ toYaml . | nindent 8 }}{{ end }}
    spec:
      serviceAccountName: gpupack
      nodeSelector: {{- merge (dict "kubernetes.io/os" "linux") .Values.nodeSelector | toYaml | nindent 8 }}
      {{- range $key := list "imagePullSecrets" "tolerations" "affinity" "priorityClassName" }}
      {{- with get $.Values $key }}{{ dict $key . | toYaml | nindent 6 }}{{ end }}
      {{- end }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels: {{- include "gpupack.labels" "scheduler" | nindent 14 }}
      containers:
        - name: gpupack
          image: {{ include "gpupack.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - serve
            - --shortlist
            - --lease={{ .Release.Namespace }}/gpupack
            - --scheduler-lease={{ .Release.Namespace }}/gpupack-scheduler
            - --status-listen={{ .Values.gpupack.listenHost }}:8080
            - --webhook-listen={{ .Values.gpupack.listenHost }}:8443
            - --webhook-name=gpupack
            - --webhook-secret={{ .Release.Namespace }}/gpupack-webhook
            - --scheduler-name={{ .Values.scheduler.name }}
            - --runtime-class={{ .Values.devices.runtimeClass }}
            - --device-prefix={{ .Values.devices.prefix }}
            - --tolerations={{ join "," .Values.devices.tolerations }}
            - --limiter-dir=/usr/lib/gpupack
            {{- if not (include "gpupack.limiter" .) }}
            - --no-limiter
            {{- end }}
            {{- if dig "limiter" "driver" false .Values.AsMap }}
            - --driver-limit
            {{- end }}
            - --holder-namespace={{ .Release.Namespace }}
            - --holder-image={{ .Values.borrowing.holderImage }}
            - --holder-priority-class=gpupack-holder
            {{- range $name, $amount := .Values.borrowing.holderLimits }}
            - --holder-{{ $name }}-limit={{ include "gpupack.text" $amount }}
            {{- end }}
            {{- with .Values.imagePullSecrets }}
            - --holder-pull-secrets={{ range $i, $each := . }}{{ if $i }},{{ end }}{{ $each.name }}{{ end }}
            {{- end }}
            {{- with .Values.podLabels }}
            - --holder-labels={{ range $i, $key := keys . | sortAlpha }}{{ if $i }},{{ end }}{{ $key }}={{ get $.Values.podLabels $key }}{{ end }}
            {{- end }}
            {{- if include "gpupack.openshift" . }}
            - --holder-user=
            {{- end }}
            {{- if not .Values.borrowing.enabled }}
            - --no-borrowing
            {{- end }}
            {{- if dig "backstop" "enabled" true .Values.AsMap }}
            - --backstop-seconds={{ dig "backstop" "seconds" 30 .Values.AsMap | int }}
            {{- else }}
            - --no-backstop
            {{- end }}
            {{- if .Values.devices.cdiAnnotations }}
            {{- if not .Values.devices.prefix }}
            {{- fail "devices.cdiAnnotations needs a CDI kind in devices.prefix, such as nvidia.com/gpu=" }}
            {{- end }}
            - --cdi-annotations
            {{- end }}
            {{- with .Values.gpupack.extraArgs }}{{ toYaml . | nindent 12 }}{{ end }}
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
          resources: {{- toYaml .Values.gpupack.resources | nindent 12 }}
          securityContext: {{- include "gpupack.unprivileged" . | nindent 12 }}
        - name: kube-scheduler
          image: {{ include "gpupack.schedulerImage" . | quote }}
          imagePullPolicy: {{ .Values.scheduler.image.pullPolicy }}
          command: [kube-scheduler]
          args:
            - --config=/etc/gpupack/kube-scheduler.yaml
            # Its own port takes no client certificates, so it needs nothing from kube-system.
            - --authentication-skip-lookup
            {{- with .Values.scheduler.extraArgs }}{{ toYaml . | nindent 12 }}{{ end }}
          livenessProbe:
            httpGet: {port: 10259, path: /healthz, scheme: HTTPS}
            initialDelaySeconds: 30
            timeoutSeconds: 5
          volumeMounts:
            - {name: config, mountPath: /etc/gpupack, readOnly: true}
          resources: {{- toYaml .Values.scheduler.resources | nindent 12 }}
          securityContext: {{- include "gpupack.unprivileged" . | nindent 12 }}
      volumes:
        - name: config
          configMap: {name: gpupack-scheduler}
---
apiVersion: v1
kind: Service
metadata:
  name: gpupack
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "gpupack.labels" "scheduler" | nindent 4 }}
spec:
  selector: {{- include "gpupack.labels" "scheduler" | nindent 4 }}
  ports:
    - {name: status, port: 80, targetPort: status}
    - {name: webhook, port: 443, targetPort: webhook}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: gpupack
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "gpupack.labels" "scheduler" | nindent 4 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "gpupack.labels" "scheduler" | nindent 6 }}
