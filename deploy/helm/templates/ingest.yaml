{{- /* All four start together, and each waits for the files of the one before. */}}
{{- with .Values.ingest.sources }}
{{- $parts := int $.Values.ingest.parts }}
{{- range $stage := list "census" "select" "extract" "merge" }}
{{- $args := concat (list "ingest" "--out" (include "chessprint.data" $) "--stage" $stage "--wait") $.Values.ingest.sources }}
{{- $spec := dict }}
{{- if has $stage (list "census" "extract") }}
{{- $args = concat $args (list "--part" (printf "$(JOB_COMPLETION_INDEX)/%d" $parts)) }}
{{- $spec = dict "completionMode" "Indexed" "completions" $parts "parallelism" $parts }}
{{- end }}
{{- include "chessprint.job" (dict "top" $ "name" $stage "pod" $.Values.ingest "args" $args "spec" $spec "serves" "metrics") }}
{{- end }}
{{- end }}
