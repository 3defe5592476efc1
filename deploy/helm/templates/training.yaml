{{- if and .Values.training.enabled (not .Values.fetch.sources) }}
{{- $data := include "chessprint.data" . }}
{{- $run := include "chessprint.run" . }}
{{- $service := dict "top" . "listens" true "wait" (list "--data" $data) }}
{{- $meet := list "--coordinator" (printf "%s-coordinator:7411" .Release.Name) }}

{{- /* Not a Job, which waits twice as long after each eviction, up to ten minutes, while every GPU is idle. */}}
{{- $args := list "serve" "coordinator" .Values.training.task "--data" $data "--out" $run }}
{{- with .Values.training.style }}{{ $args = concat $args (list "--style" .) }}{{ end }}
{{- with .Values.training.base }}{{ $args = concat $args (list "--base" .) }}{{ end }}
{{- include "chessprint.deployment" (merge (dict "name" "coordinator" "pod" .Values.coordinator "args" $args) $service) }}

{{- /* These hold no GPU, so they come back however often the run fails. */}}
{{- $args = concat (list "serve" "ingest" "--data" $data) $meet }}
{{- $job := dict "name" "ingest" "pod" .Values.ingestServices "args" $args "count" .Values.ingestServices.count }}
{{- include "chessprint.job" (merge $job (dict "outlastsFailures" true) $service) }}

{{- /* Only a Job gives up its pods, and so their GPUs, when the run has finished or keeps failing. */}}
{{- $args = concat (list "serve" "worker" "--device" (ternary "cpu" "cuda:0" (empty .Values.workers.gpus))) $meet }}
{{- $job = dict "name" "worker" "pod" .Values.workers "args" $args "count" .Values.workers.count }}
{{- include "chessprint.job" (merge $job $service) }}

{{- if .Values.evaluate.enabled }}
{{- $args = list "evaluate" $run "--data" $data }}
{{- $evaluation := dict "top" . "pod" .Values.evaluate "wait" (list "--model" $run) }}
{{- $parts := int .Values.evaluate.parts }}
{{- if and (eq .Values.training.task "style") (gt $parts 1) }}
{{- $part := concat $args (list "--part" (printf "$(JOB_COMPLETION_INDEX)/%d" $parts)) }}
{{- include "chessprint.job" (merge (dict "name" "embed" "args" $part "count" $parts) $evaluation) }}
{{- $args = append $args "--wait" }}
{{- end }}
{{- include "chessprint.job" (merge (dict "name" "evaluate" "args" $args) $evaluation) }}
{{- end }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}-coordinator
  labels: {{- include "chessprint.labels" . | nindent 4 }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {{- include "chessprint.labels" . | nindent 4 }}
    app.kubernetes.io/component: coordinator
  ports: [{ name: chessprint, port: 7411 }]
{{- end }}
