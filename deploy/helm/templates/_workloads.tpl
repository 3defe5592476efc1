{{/* What a pod's containers share. */}}
{{- define "chessprint.container" -}}
image: {{ ternary .top.Values.image .top.Values.cudaImage (empty .pod.gpus) | quote }}
imagePullPolicy: {{ .top.Values.imagePullPolicy }}
terminationMessagePolicy: FallbackToLogsOnError
{{- $resources := deepCopy (.pod.resources | default dict) }}
{{- if .pod.gpus }}{{ $_ := merge $resources (dict "limits" (dict "nvidia.com/gpu" .pod.gpus)) }}{{ end }}
resources: {{ toJson $resources }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: { drop: [ALL] }
envFrom:
  - configMapRef: { name: {{ .top.Release.Name }}-variables }
  {{- with .top.Values.storage.s3Secret }}
  - secretRef: { name: {{ . | quote }} }
  {{- end }}
env:
  - name: CHESSPRINT_TOKEN
    valueFrom: { secretKeyRef: { name: {{ include "chessprint.token" .top | quote }}, key: token } }
  {{- with .top.Values.env }}{{ toYaml . | nindent 2 }}{{ end }}
volumeMounts:
  - { name: settings, mountPath: /settings }
  - { name: tmp, mountPath: /tmp }
  - { name: shm, mountPath: /dev/shm }
  {{- if .top.Values.storage.claim }}
  - { name: work, mountPath: /work }
  {{- end }}
  {{- if .top.Values.tls.secret }}
  - { name: tls, mountPath: /tls }
  {{- end }}
{{- end }}

{{/* The port and probes of a container that listens. The kubelet's gRPC probe cannot speak TLS, so these use HTTP. */}}
{{- define "chessprint.probes" -}}
{{- $health := dict "path" "/healthz" "port" 7411 "scheme" (include "chessprint.scheme" .top | upper) | toJson -}}
ports: [{ name: chessprint, containerPort: 7411 }]
# A service answers only once it has copied its dataset or checked its checkpoints.
startupProbe: { httpGet: {{ $health }}, timeoutSeconds: 2, periodSeconds: 2, failureThreshold: 3600 }
livenessProbe: { httpGet: {{ $health }}, timeoutSeconds: 5, failureThreshold: 6 }
{{- if hasKey . "replicas" }}
readinessProbe: { httpGet: {{ $health }}, timeoutSeconds: 2, periodSeconds: 2 }
# Requests still come until every node has heard that the pod is going.
lifecycle: { preStop: { sleep: { seconds: 5 } } }
{{- end }}
{{- end }}

{{/*
A pod's template. Takes `top`, `name`, `pod` (its section of the values), `args` and `restartPolicy`; and may take
`wait` (arguments of `chessprint wait`, run first), `prepare` (a command to run after that) and `listens` (true if it serves a port).
*/}}
{{- define "chessprint.pod" -}}
metadata:
  labels: {{- include "chessprint.labels" .top | nindent 4 }}
    app.kubernetes.io/component: {{ .name }}
spec:
  restartPolicy: {{ .restartPolicy }}
  terminationGracePeriodSeconds: {{ .top.Values.gracePeriodSeconds }}
  {{- with .top.Values.serviceAccountName }}
  serviceAccountName: {{ . | quote }}
  {{- end }}
  automountServiceAccountToken: false
  enableServiceLinks: false
  imagePullSecrets: {{ toJson .top.Values.imagePullSecrets }}
  {{- with pick .pod "nodeSelector" "tolerations" "affinity" }}{{ toYaml . | nindent 2 }}{{ end }}
  securityContext:
    runAsNonRoot: true
    runAsUser: {{ int64 .top.Values.user }}
    fsGroup: {{ int64 .top.Values.user }}
    fsGroupChangePolicy: OnRootMismatch
    seccompProfile: { type: RuntimeDefault }
  {{- with .wait }}
  initContainers:
    - name: wait
      args: {{ prepend . "wait" | toJson }}
      {{- include "chessprint.container" $ | nindent 6 }}
    {{- with $.prepare }}
    - name: prepare
      args: {{ concat (list "--config" "/settings/config.toml") . | toJson }}
      {{- include "chessprint.container" $ | nindent 6 }}
    {{- end }}
  {{- end }}
  containers:
    - name: chessprint
      {{- $args := concat (list "--config" "/settings/config.toml") .args }}
      {{- if .listens }}
      {{- $args = concat $args (list "--listen" (printf "%s:7411" .top.Values.listenHost)) }}
      {{- include "chessprint.probes" . | nindent 6 }}
      {{- end }}
      args: {{ toJson $args }}
      {{- include "chessprint.container" . | nindent 6 }}
  volumes:
    - { name: settings, configMap: { name: {{ .top.Release.Name }} } }
    - { name: tmp, emptyDir: {} }
    - { name: shm, emptyDir: { medium: Memory } }
    {{- with .top.Values.storage.claim }}
    - { name: work, persistentVolumeClaim: { claimName: {{ . | quote }} } }
    {{- end }}
    {{- with .top.Values.tls.secret }}
    - { name: tls, secret: { secretName: {{ . | quote }} } }
    {{- end }}
{{- end }}

{{/*
One Job. Takes what "chessprint.pod" does but for `restartPolicy`; and may take `count` (of pods, 1 by default) and
`outlastsFailures` (true if an exit with 1 is not to be counted).

It is indexed, so that it is complete only when each pod has succeeded, and so that each pod has its own count of
failures and its own delay before it is replaced.
*/}}
{{- define "chessprint.job" }}
{{- $count := int (ternary .count 1 (hasKey . "count")) }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ .top.Release.Name }}-{{ .name }}
  labels: {{- include "chessprint.labels" .top | nindent 4 }}
spec:
  completionMode: Indexed
  {{- /* With no completions, a Job would be complete, and could not be scaled up again. */}}
  suspend: {{ eq $count 0 }}
  completions: {{ max 1 $count }}
  parallelism: {{ max 1 $count }}
  backoffLimitPerIndex: {{ int64 .top.Values.backoffLimit }}
  podReplacementPolicy: Failed
  podFailurePolicy:
    rules:
      - { action: Ignore, onPodConditions: [{ type: DisruptionTarget, status: "True" }] }
      - { action: Ignore, onExitCodes: { operator: In, values: [{{ if .outlastsFailures }}1, {{ end }}75] } }
      - { action: FailJob, onExitCodes: { operator: In, values: [2] } }
  template: {{- include "chessprint.pod" (merge (dict "restartPolicy" "Never") .) | nindent 4 }}
{{- end }}

{{/* A Deployment of one pod, or of `replicas` that are replaced in turn. Takes what "chessprint.pod" does but for `restartPolicy`. */}}
{{- define "chessprint.deployment" }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .top.Release.Name }}-{{ .name }}
  labels: {{- include "chessprint.labels" .top | nindent 4 }}
spec:
  {{- if hasKey . "replicas" }}
  replicas: {{ int64 .replicas }}
  strategy: { rollingUpdate: { maxUnavailable: 0 } }
  {{- else }}
  replicas: 1
  strategy: { type: Recreate }
  {{- end }}
  selector:
    matchLabels: {{- include "chessprint.labels" .top | nindent 6 }}
      app.kubernetes.io/component: {{ .name }}
  template: {{- include "chessprint.pod" (merge (dict "restartPolicy" "Always") .) | nindent 4 }}
{{- end }}
