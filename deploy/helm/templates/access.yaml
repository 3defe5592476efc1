{{- if .Values.networkPolicy.enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ .Release.Name }}
  labels: {{- include "chessprint.labels" . | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "chessprint.labels" . | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    # On every port, since NCCL chooses its own.
    - from:
        - podSelector:
            matchLabels: {{- include "chessprint.labels" . | nindent 14 }}
    {{- with .Values.networkPolicy.from }}
    - { from: {{ toJson . }}, ports: [{ port: 7411 }] }
    {{- end }}
{{- end }}
{{- if .Values.podMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ .Release.Name }}
  labels: {{- include "chessprint.labels" . | nindent 4 }}
    {{- with .Values.podMonitor.labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  selector:
    matchLabels: {{- include "chessprint.labels" . | nindent 6 }}
  podMetricsEndpoints:
    - port: chessprint
      interval: 15s
      scheme: {{ include "chessprint.scheme" . }}
      {{- with .Values.tls.secret }}
      tlsConfig: { serverName: {{ $.Values.tls.name | quote }}, ca: { secret: { name: {{ . | quote }}, key: ca.crt } } }
      {{- end }}
      authorization: { credentials: { name: {{ include "chessprint.token" . | quote }}, key: token } }
      relabelings:
        - { sourceLabels: [__meta_kubernetes_pod_label_app_kubernetes_io_instance], targetLabel: run }
        - { sourceLabels: [__meta_kubernetes_pod_label_app_kubernetes_io_component], targetLabel: component }
{{- end }}
