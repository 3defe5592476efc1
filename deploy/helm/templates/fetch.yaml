{{- /* A release of its own, since the stages could not tell a finished folder of downloads from an unfinished one. */}}
{{- with .Values.fetch.sources }}
{{- if $.Values.ingest.sources }}{{ fail "fetch.sources is for a release of its own: leave out ingest.sources" }}{{ end }}
{{- if not $.Values.storage.claim }}{{ fail "fetch.sources needs storage.claim" }}{{ end }}
{{- $args := concat (list "fetch" "--out" (include "chessprint.downloads" $)) . }}
{{- include "chessprint.job" (dict "top" $ "name" "fetch" "pod" $.Values.fetch "args" $args) }}
{{- end }}
