{{- /* Every service is a Job, so that it ends with the run. Workers have no `completions`, so their number can change. */}}
{{- if .Values.training.enabled }}
{{- $data := include "chessprint.data" . }}
{{- $run := include "chessprint.run" . }}
{{- $service := dict "top" . "serves" "grpc" "wait" (list "--data" $data) }}
{{- $meet := list "--coordinator" (printf "%s-coordinator:7411" .Release.Name) }}

{{- $args := list "serve" "coordinator" .Values.training.task "--data" $data "--out" $run }}
{{- with .Values.training.style }}{{ $args = concat $args (list "--style" .) }}{{ end }}
{{- with .Values.training.base }}{{ $args = concat $args (list "--base" .) }}{{ end }}
{{- include "chessprint.job" (merge (dict "name" "coordinator" "pod" .Values.coordinator "args" $args) $service) }}

{{- $args = concat (list "serve" "ingest" "--data" $data) $meet }}
{{- $spec := dict "parallelism" (int .Values.ingestServices.count) }}
{{- include "chessprint.job" (merge (dict "name" "ingest" "pod" .Values.ingestServices "args" $args "spec" $spec) $service) }}

{{- $args = concat (list "serve" "worker" "--device" (ternary "cpu" "cuda:0" (empty .Values.workers.gpus))) $meet }}
{{- $spec = dict "parallelism" (int .Values.workers.count) }}
{{- include "chessprint.job" (merge (dict "name" "worker" "pod" .Values.workers "args" $args "spec" $spec) $service) }}

{{- if .Values.evaluate.enabled }}
{{- $args = list "evaluate" $run "--data" $data }}
{{- include "chessprint.job" (dict "top" . "name" "evaluate" "pod" .Values.evaluate "args" $args "wait" (list "--model" $run)) }}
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
