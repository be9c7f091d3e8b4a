{{/* Objects have fixed names, so a second release fails: it would book the same cards under another Lease. */}}

{{/* Takes the component's name. */}}
{{- define "gpupack.labels" -}}
app.kubernetes.io/name: gpupack
app.kubernetes.io/component: {{ . }}
{{- end }}

{{/* Takes the chart's context and the component's name. */}}
{{- define "gpupack.podLabels" -}}
{{ include "gpupack.labels" (last .) }}
{{- with (first .).Values.podLabels }}{{ toYaml . | nindent 0 }}{{ end }}
{{- end }}

{{/* Any scalar as text. Helm would print a large number from a file as 1e+07. */}}
{{- define "gpupack.text" -}}
{{ ternary . (toJson .) (kindIs "string" .) }}
{{- end }}

{{/* Empty unless the cluster is OpenShift. */}}
{{- define "gpupack.openshift" -}}
{{ if or .Values.openshift (.Capabilities.APIVersions.Has "security.openshift.io/v1") }}true{{ end }}
{{- end }}

{{/* Empty if it is off. `helm upgrade --reuse-values` may bring no value at all. */}}
{{- define "gpupack.limiter" -}}
{{ if dig "limiter" "enabled" true .Values.AsMap }}true{{ end }}
{{- end }}

{{/* A message, or nothing. With no cluster every lookup is empty, even that of kube-system. */}}
{{- define "gpupack.missingRuntimeClass" -}}
{{- $name := .Values.devices.runtimeClass -}}
{{- if and $name (lookup "v1" "Namespace" "" "kube-system") (not (lookup "node.k8s.io/v1" "RuntimeClass" "" $name)) -}}
The cluster has no RuntimeClass "{{ $name }}". Set devices.runtimeClass to the class of NVIDIA's runtime, or to "" where that runtime is the nodes' default. docs/start/platforms.md has the values for each kind of cluster.
{{- end }}
{{- end }}

{{/* The device plugin's kind has no `all`. It comes from the GPU Operator, which has a kind for monitoring. */}}
{{- define "gpupack.agentDevice" -}}
{{- $prefix := .Values.devices.prefix | replace "k8s.device-plugin.nvidia.com/" "management.nvidia.com/" -}}
{{ .Values.agent.device | default (printf "%sall" $prefix) }}
{{- end }}

{{- define "gpupack.image" -}}
{{- $missing := "Set image.repository: no gpupack image is published. Build one with `make image` and push it to a registry of yours, as docs/start/install.md shows." -}}
{{ required $missing .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}
{{- end }}

{{/* Upstream has no image for a vendor's version, such as v1.34.1-eks-113cf36 or v1.34.1+k3s1. */}}
{{- define "gpupack.schedulerImage" -}}
{{- $version := semver .Capabilities.KubeVersion.Version -}}
{{- $upstream := printf "v%d.%d.%d" $version.Major $version.Minor $version.Patch -}}
{{ .Values.scheduler.image.repository }}:{{ .Values.scheduler.image.tag | default $upstream }}
{{- end }}

{{- define "gpupack.schedulerConfig" -}}
{{- $config := .Files.Get "files/kube-scheduler.yaml" | fromYaml -}}
{{- $_ := set $config.leaderElection "resourceNamespace" .Release.Namespace -}}
{{- $_ := set (first $config.profiles) "schedulerName" .Values.scheduler.name -}}
{{ toYaml $config }}
{{- end }}

{{- define "gpupack.unprivileged" -}}
runAsNonRoot: true
{{- if not (include "gpupack.openshift" .) }}
runAsUser: 65532
runAsGroup: 65532
{{- end }}
readOnlyRootFilesystem: true
allowPrivilegeEscalation: false
capabilities: {drop: [ALL]}
seccompProfile: {type: RuntimeDefault}
{{- end }}

{{/* CEL: whether any container asks for a resource whose name matches the given pattern. */}}
{{- define "gpupack.asksFor" -}}
(object.spec.?containers.orValue([]) + object.spec.?initContainers.orValue([])).exists(c,
  c.?resources.?limits.orValue({}).exists(name, name.matches('{{ . }}')) ||
  c.?resources.?requests.orValue({}).exists(name, name.matches('{{ . }}')))
{{- end }}

{{/* What the webhook's entries share. Takes the namespace and the path. */}}
{{- define "gpupack.webhookCall" -}}
admissionReviewVersions: [v1]
sideEffects: None
reinvocationPolicy: IfNeeded
timeoutSeconds: 5
clientConfig:
  service: {namespace: {{ first . | quote }}, name: gpupack, port: 443, path: {{ last . }}}
{{- end }}

{{/* The same, for new pods and for the containers that `kubectl debug` adds. */}}
{{- define "gpupack.podWebhook" -}}
{{ include "gpupack.webhookCall" . }}
rules:
  - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE], scope: Namespaced}
  - {apiGroups: [""], apiVersions: [v1], resources: [pods/ephemeralcontainers], operations: [UPDATE], scope: Namespaced}
{{- end }}

{{/* A policy's variables: `changed` lists the annotations that an update adds, alters or removes. */}}
{{- define "gpupack.changedAnnotations" -}}
- name: before
  expression: oldObject.metadata.?annotations.orValue({})
- name: after
  expression: object.metadata.?annotations.orValue({})
- name: changed
  expression: |-
    variables.after.filter(key, !(key in variables.before) || variables.before[key] != variables.after[key]) +
    variables.before.filter(key, !(key in variables.after))
{{- end }}

{{- define "gpupack.onlyAnnotationsChanged" -}}
object.spec == oldObject.spec &&
object.metadata.?labels == oldObject.metadata.?labels &&
object.metadata.?finalizers == oldObject.metadata.?finalizers &&
object.metadata.?ownerReferences == oldObject.metadata.?ownerReferences &&
object.metadata.?generateName == oldObject.metadata.?generateName
{{- end }}
