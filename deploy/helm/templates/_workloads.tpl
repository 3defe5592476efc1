{{- define "chessprint.labels" -}}
app.kubernetes.io/name: chessprint
app.kubernetes.io/instance: {{ .Release.Name }}
{{- end }}

{{- define "chessprint.root" -}}
{{- if eq (empty .Values.storage.claim) (empty .Values.storage.s3) }}
{{- fail "set one of storage.claim and storage.s3" }}
{{- end }}
{{- .Values.storage.s3 | default "/work" | trimSuffix "/" }}/{{ .Release.Name }}
{{- end }}

{{- define "chessprint.data" }}{{ .Values.data | default (printf "%s/data" (include "chessprint.root" .)) }}{{ end }}
{{- define "chessprint.run" }}{{ .Values.run | default (printf "%s/run" (include "chessprint.root" .)) }}{{ end }}
{{- define "chessprint.token" }}{{ .Values.tokenSecret | default .Release.Name }}{{ end }}

{{/* What a job's containers share. */}}
{{- define "chessprint.container" -}}
image: {{ ternary .top.Values.image .top.Values.cudaImage (empty .pod.gpus) | quote }}
imagePullPolicy: {{ .top.Values.imagePullPolicy }}
terminationMessagePolicy: FallbackToLogsOnError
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
{{- end }}

{{/*
One Job. Takes `top`, `name`, `pod` (its section of the values) and `args`; and may take `spec` (more of the
Job's), `wait` (arguments of `chessprint wait`, run first) and `serves` ("grpc" or "metrics").
*/}}
{{- define "chessprint.job" }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ .top.Release.Name }}-{{ .name }}
  labels: {{- include "chessprint.labels" .top | nindent 4 }}
spec:
  {{- with .spec }}{{ toYaml . | nindent 2 }}{{ end }}
  backoffLimit: {{ .top.Values.backoffLimit }}
  podReplacementPolicy: Failed
  podFailurePolicy:
    rules:
      - { action: Ignore, onPodConditions: [{ type: DisruptionTarget, status: "True" }] }
      - { action: Ignore, onExitCodes: { operator: In, values: [75] } }
      - { action: FailJob, onExitCodes: { operator: In, values: [2] } }
  template:
    metadata:
      labels: {{- include "chessprint.labels" .top | nindent 8 }}
        app.kubernetes.io/component: {{ .name }}
    spec:
      restartPolicy: Never
      terminationGracePeriodSeconds: {{ .top.Values.gracePeriodSeconds }}
      automountServiceAccountToken: false
      enableServiceLinks: false
      imagePullSecrets: {{ toJson .top.Values.imagePullSecrets }}
      {{- with pick .pod "nodeSelector" "tolerations" "affinity" }}{{ toYaml . | nindent 6 }}{{ end }}
      securityContext:
        runAsNonRoot: true
        runAsUser: {{ int64 .top.Values.user }}
        fsGroup: {{ int64 .top.Values.user }}
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: { type: RuntimeDefault }
      {{- $resources := deepCopy (.pod.resources | default dict) }}
      {{- if .pod.gpus }}{{ $_ := merge $resources (dict "limits" (dict "nvidia.com/gpu" .pod.gpus)) }}{{ end }}
      {{- with .wait }}
      initContainers:
        - name: wait
          args: {{ prepend . "wait" | toJson }}
          resources: {{ toJson $resources }}
          {{- include "chessprint.container" $ | nindent 10 }}
      {{- end }}
      containers:
        - name: chessprint
          {{- $listen := ternary list (list "--listen" "0.0.0.0:7411") (empty .serves) }}
          args: {{ concat (list "--config" "/settings/config.toml") .args $listen | toJson }}
          resources: {{ toJson $resources }}
          {{- include "chessprint.container" . | nindent 10 }}
          {{- if .serves }}
          ports: [{ name: chessprint, containerPort: 7411 }]
          # A service answers only once it has copied its dataset or checked its checkpoints.
          startupProbe: { httpGet: { path: /healthz, port: 7411 }, periodSeconds: 2, failureThreshold: 3600 }
          livenessProbe: { httpGet: { path: /healthz, port: 7411 }, timeoutSeconds: 5, failureThreshold: 6 }
          {{- end }}
          {{- if eq (.serves | default "") "grpc" }}
          readinessProbe: { grpc: { port: 7411 }, timeoutSeconds: 5 }
          {{- end }}
      volumes:
        - { name: settings, configMap: { name: {{ .top.Release.Name }} } }
        - { name: tmp, emptyDir: {} }
        - { name: shm, emptyDir: { medium: Memory } }
        {{- with .top.Values.storage.claim }}
        - { name: work, persistentVolumeClaim: { claimName: {{ . | quote }} } }
        {{- end }}
{{- end }}
