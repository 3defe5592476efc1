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

{{- define "chessprint.downloads" }}{{ include "chessprint.root" . }}/downloads{{ end }}
{{- define "chessprint.data" }}{{ .Values.data | default (printf "%s/data" (include "chessprint.root" .)) }}{{ end }}
{{- define "chessprint.run" }}{{ .Values.run | default (printf "%s/run" (include "chessprint.root" .)) }}{{ end }}
{{- define "chessprint.token" }}{{ .Values.tokenSecret | default .Release.Name }}{{ end }}

{{/* "https" if TLS is on, whether by `tls.secret`, in `settings` or in `env`; and otherwise "http". */}}
{{- define "chessprint.scheme" }}
{{- $hasTls := or .Values.tls.secret (regexMatch `(?m)^[^#\n]*tls_certificate\s*=\s*["'][^"']` .Values.settings) }}
{{- range .Values.env }}
{{- if eq .name "CHESSPRINT_SERVICES_TLS_CERTIFICATE" }}{{ $hasTls = or .value .valueFrom }}{{ end }}
{{- end }}
{{- if $hasTls }}https{{ else }}http{{ end }}
{{- end }}
