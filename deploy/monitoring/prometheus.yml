# The coordinator lists the other services at /targets, so its address is the only one of a run here.
# The dashboard and the alerts tell runs apart by the label `run`.
global:
  scrape_interval: 5s
  evaluation_interval: 5s
rule_files: [alerts.yaml]
scrape_configs:
  - job_name: chessprint
    authorization: { type: Bearer, credentials_file: /run/secrets/token }
    static_configs:
      - { targets: ["coordinator:7411"], labels: { component: coordinator } }
    http_sd_configs:
      - url: http://coordinator:7411/targets
        refresh_interval: 5s
        authorization: { type: Bearer, credentials_file: /run/secrets/token }
    relabel_configs:
      - { target_label: run, replacement: run }
  - job_name: chessprint-api
    authorization: { type: Bearer, credentials_file: /run/secrets/token }
    dns_sd_configs: [{ names: [api], type: A, port: 7420 }]
    relabel_configs:
      - { target_label: run, replacement: run }
      - { target_label: component, replacement: api }
