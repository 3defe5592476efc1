apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}
  labels: {{- include "chessprint.labels" . | nindent 4 }}
data:
  config.toml: {{ .Values.settings | quote }}
---
# Not among the pods' arguments, since those cannot change when the workers are scaled.
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}-variables
  labels: {{- include "chessprint.labels" . | nindent 4 }}
data:
  CHESSPRINT_TASK: {{ .Values.training.task }}
  CHESSPRINT_RUNTIME_WORKERS: {{ max 1 .Values.workers.count | quote }}
  CHESSPRINT_SERVICES_LINGER_SECONDS: "45"
  CHESSPRINT_LOG_FORMAT: json
{{- if not .Values.tokenSecret }}
---
apiVersion: v1
kind: Secret
metadata:
  name: {{ .Release.Name }}
  labels: {{- include "chessprint.labels" . | nindent 4 }}
data:
  {{- /* An upgrade keeps the token that the running pods have. */}}
  token: {{ dig "data" "token" (randAlphaNum 32 | b64enc) (lookup "v1" "Secret" .Release.Namespace .Release.Name) }}
{{- end }}
