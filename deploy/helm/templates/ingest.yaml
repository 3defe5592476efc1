{{- /* All four start together, and each waits for the files of the one before. */}}
{{- with .Values.ingest.sources }}
{{- range $stage := list "census" "select" "extract" "merge" }}
{{- $args := concat (list "ingest" "--out" (include "chessprint.data" $) "--stage" $stage "--wait") $.Values.ingest.sources }}
{{- $count := 1 }}
{{- if has $stage (list "census" "extract") }}
{{- $count = int $.Values.ingest.parts }}
{{- $args = concat $args (list "--part" (printf "$(JOB_COMPLETION_INDEX)/%d" $count)) }}
{{- end }}
{{- include "chessprint.job" (dict "top" $ "name" $stage "pod" $.Values.ingest "args" $args "count" $count "listens" true) }}
{{- end }}
{{- end }}
