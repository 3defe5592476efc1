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
  # Long enough for Prometheus to see a failure, and no longer: each worker that starts meanwhile fails too.
  CHESSPRINT_SERVICES_LINGER_SECONDS: "20"
  # A Deployment would start a coordinator that had exited again and again.
  CHESSPRINT_SERVICES_STAY_WHEN_FINISHED: "true"
  {{- if not (regexMatch `(?m)^[^#\n]*give_up_seconds` .Values.settings) }}
  # Frees the GPUs of a stalled run. It is well above the ten minutes that a Job may take to replace a pod.
  CHESSPRINT_SERVICES_GIVE_UP_SECONDS: "1800"
  {{- end }}
  {{- if .Values.tls.secret }}
  CHESSPRINT_SERVICES_TLS_CERTIFICATE: /tls/tls.crt
  CHESSPRINT_SERVICES_TLS_KEY: /tls/tls.key
  CHESSPRINT_SERVICES_TLS_AUTHORITY: /tls/ca.crt
  CHESSPRINT_SERVICES_TLS_NAME: {{ .Values.tls.name | quote }}
  {{- end }}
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
