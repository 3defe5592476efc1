{{- if and .Values.api.enabled (not .Values.fetch.sources) }}
{{- $run := include "chessprint.run" . }}
{{- $task := .Values.training.task }}
{{- $models := pick .Values.api "gallery" "moves" "outcome" }}
{{- $api := dict "top" . "name" "api" "pod" .Values.api "replicas" .Values.api.replicas "listens" true }}
{{- $wait := list }}

{{- if ne $task "style" }}
{{- $_ := set $models $task (get $models $task | default $run) }}
{{- $wait = list "--model" (get $models $task) }}
{{- else if $models.gallery }}
{{- $wait = list "--gallery" $models.gallery }}
{{- else }}
{{- $enroll := list "enroll" "--data" (include "chessprint.data" .) "--model" $run "--out" }}
{{- $wait = list "--model" $run }}
{{- if .Values.storage.claim }}
{{- $_ := set $models "gallery" (printf "%s/gallery" (include "chessprint.root" .)) }}
{{- /* A Job cannot be changed, so once its gallery is served it is dropped, and an upgrade can change the image. */}}
{{- if not (dig "status" "readyReplicas" 0 (lookup "apps/v1" "Deployment" .Release.Namespace (printf "%s-api" .Release.Name))) }}
{{- include "chessprint.job" (dict "top" . "name" "enroll" "pod" .Values.api "wait" $wait "args" (append $enroll $models.gallery)) }}
{{- end }}
{{- $wait = list "--gallery" $models.gallery }}
{{- else }}
{{- /* A gallery cannot be on S3, so each pod makes its own. */}}
{{- $_ := set $models "gallery" "/tmp/gallery" }}
{{- $_ = set $api "prepare" (append $enroll $models.gallery) }}
{{- end }}
{{- end }}

{{- $args := list "serve" "api" "--device" (ternary "cpu" "cuda:0" (empty .Values.api.gpus)) }}
{{- range $flag, $path := $models }}
{{- if $path }}{{ $args = concat $args (list (printf "--%s" $flag) $path) }}{{ end }}
{{- end }}
{{- include "chessprint.deployment" (merge $api (dict "args" $args "wait" $wait)) }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}-api
  labels: {{- include "chessprint.labels" . | nindent 4 }}
spec:
  selector: {{- include "chessprint.labels" . | nindent 4 }}
    app.kubernetes.io/component: api
  ports: [{ name: chessprint, port: 7420, targetPort: chessprint }]
{{- end }}
