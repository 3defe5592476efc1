# promtool test rules alerts.test.yaml
rule_files: [alerts.yaml]
tests:
  - interval: 1m
    input_series:
      - { series: 'chessprint_stalled{run="stuck"}', values: 0x4 1x9 0x5 }
      - { series: 'chessprint_stalled{run="brief"}', values: 0x6 1 1 0x10 }
      - { series: 'chessprint_stalled{run="well"}', values: 0x20 }
    alert_rule_test:
      - { eval_time: 6m, alertname: ChessprintRunReportsStall, exp_alerts: [] }
      - eval_time: 8m
        alertname: ChessprintRunReportsStall
        exp_alerts:
          - exp_labels: { run: stuck, severity: warning }
            exp_annotations: { summary: "stuck reports that it is stalled: `chessprint status` gives the cause." }
      - { eval_time: 16m, alertname: ChessprintRunReportsStall, exp_alerts: [] }
  - interval: 1m
    input_series:
      - { series: 'chessprint_step{run="stuck"}', values: 0+10x10 100x30 }
      - { series: 'chessprint_step{run="well"}', values: 0+10x40 }
      - { series: 'chessprint_step{run="done"}', values: 500x40 }
      - { series: 'chessprint_steps_wanted{run="stuck"}', values: 500x40 }
      - { series: 'chessprint_steps_wanted{run="well"}', values: 500x40 }
      - { series: 'chessprint_steps_wanted{run="done"}', values: 500x40 }
    alert_rule_test:
      - { eval_time: 20m, alertname: ChessprintRunStalled, exp_alerts: [] }
      - eval_time: 30m
        alertname: ChessprintRunStalled
        exp_alerts:
          - exp_labels: { run: stuck, severity: critical }
            exp_annotations: { summary: "stuck has taken no step for a quarter of an hour." }
  - interval: 1m
    input_series:
      - { series: 'chessprint_phase_seconds_total{run="hungry", phase="wait"}', values: 0+20x30 }
      - { series: 'chessprint_phase_seconds_total{run="well", phase="wait"}', values: 0+2x30 }
      - { series: 'chessprint_phase_seconds_total{run="well", phase="backward"}', values: 0+58x30 }
    alert_rule_test:
      - { eval_time: 8m, alertname: ChessprintWorkersStarved, exp_alerts: [] }
      - eval_time: 20m
        alertname: ChessprintWorkersStarved
        exp_alerts:
          - exp_labels: { run: hungry, severity: warning }
            exp_annotations: { summary: "The workers of hungry wait for data over a tenth of the time." }
  - interval: 1m
    input_series:
      - { series: 'chessprint_checkpoint_age_seconds{run="unsaved"}', values: 0+60x40 }
      - { series: 'chessprint_checkpoint_age_seconds{run="well"}', values: 30x40 }
    alert_rule_test:
      - { eval_time: 29m, alertname: ChessprintCheckpointOld, exp_alerts: [] }
      - eval_time: 35m
        alertname: ChessprintCheckpointOld
        exp_alerts:
          - exp_labels: { run: unsaved, severity: warning }
            exp_annotations: { summary: "unsaved has saved no checkpoint for half an hour." }
  - interval: 1m
    input_series:
      - { series: 'chessprint_loss{run="diverged"}', values: 3 2 9 NaN stale }
      - { series: 'chessprint_loss{run="well"}', values: 3 2 1 0 0 }
    alert_rule_test:
      - { eval_time: 2m, alertname: ChessprintLossNotFinite, exp_alerts: [] }
      - eval_time: 20m
        alertname: ChessprintLossNotFinite
        exp_alerts:
          - exp_labels: { run: diverged, severity: critical }
            exp_annotations: { summary: "The loss of diverged is not finite, and the run has stopped." }
  - interval: 1m
    input_series:
      - { series: 'chessprint_step{run="dead"}', values: 10 20 stale }
      - { series: 'chessprint_step{run="done"}', values: 10 500 stale }
      - { series: 'chessprint_steps_wanted{run="dead"}', values: 500 500 stale }
      - { series: 'chessprint_steps_wanted{run="done"}', values: 500 500 stale }
    alert_rule_test:
      - { eval_time: 8m, alertname: ChessprintCoordinatorGone, exp_alerts: [] }
      - eval_time: 15m
        alertname: ChessprintCoordinatorGone
        exp_alerts:
          - exp_labels: { run: dead, severity: critical }
            exp_annotations: { summary: "dead is unfinished, and has had no coordinator for ten minutes." }
  - interval: 1m
    input_series:
      - { series: 'chessprint_api_requests_total{run="busy", status="200"}', values: 0+100x20 }
      - { series: 'chessprint_api_requests_total{run="busy", status="429"}', values: 0+5x20 }
      - { series: 'chessprint_api_requests_total{run="well", status="200"}', values: 0+100x20 }
      - { series: 'chessprint_api_requests_total{run="well", status="400"}', values: 0+50x20 }
      - { series: 'chessprint_gallery_stale{run="busy"}', values: 1x20 }
      - { series: 'chessprint_gallery_stale{run="well"}', values: 0x8 1 0x10 }
    alert_rule_test:
      - eval_time: 10m
        alertname: ChessprintQueriesFail
        exp_alerts:
          - exp_labels: { run: busy, severity: warning }
            exp_annotations: { summary: "The query service of busy is too busy for over 1% of its requests, or fails them." }
      - eval_time: 10m
        alertname: ChessprintGalleryStale
        exp_alerts:
          - exp_labels: { run: busy, severity: critical }
            exp_annotations: { summary: "The gallery of busy cannot be read, and an earlier one is served." }
