# docs/operating.md says what to do about each.
groups:
  - name: chessprint
    rules:
      - alert: ChessprintRunReportsStall
        expr: max by (run) (chessprint_stalled) == 1
        for: 2m
        labels: { severity: warning }
        annotations: { summary: "{{ $labels.run }} reports that it is stalled: `chessprint status` gives the cause." }
      # Unlike the gauge, this does not begin afresh with each new coordinator.
      - alert: ChessprintRunStalled
        expr: max by (run) (changes(chessprint_step[10m])) == 0 and max by (run) (chessprint_step < chessprint_steps_wanted)
        for: 5m
        labels: { severity: critical }
        annotations: { summary: "{{ $labels.run }} has taken no step for a quarter of an hour." }
      - alert: ChessprintCoordinatorGone
        expr: >-
          max by (run) (last_over_time(chessprint_step[1h])) < max by (run) (last_over_time(chessprint_steps_wanted[1h]))
          unless max by (run) (chessprint_step)
        for: 10m
        labels: { severity: critical }
        annotations: { summary: "{{ $labels.run }} is unfinished, and has had no coordinator for ten minutes." }
      - alert: ChessprintWorkersStarved
        expr: avg by (run) (rate(chessprint_phase_seconds_total{phase="wait"}[5m])) > 0.1
        for: 10m
        labels: { severity: warning }
        annotations: { summary: "The workers of {{ $labels.run }} wait for data over a tenth of the time." }
      - alert: ChessprintCheckpointOld
        expr: max by (run) (chessprint_checkpoint_age_seconds) > 1800
        for: 1m
        labels: { severity: warning }
        annotations: { summary: "{{ $labels.run }} has saved no checkpoint for half an hour." }
      - alert: ChessprintLossNotFinite
        expr: count by (run) (last_over_time(chessprint_loss[1h]) * 0 != 0)
        for: 0m
        labels: { severity: critical }
        annotations: { summary: "The loss of {{ $labels.run }} is not finite, and the run has stopped." }
      - alert: ChessprintQueriesFail
        expr: >-
          sum by (run) (rate(chessprint_api_requests_total{status=~"429|5.."}[5m]))
          > 0.01 * sum by (run) (rate(chessprint_api_requests_total[5m]))
        for: 5m
        labels: { severity: warning }
        annotations: { summary: "The query service of {{ $labels.run }} is too busy for over 1% of its requests, or fails them." }
      - alert: ChessprintGalleryStale
        expr: max by (run) (chessprint_gallery_stale) == 1
        for: 5m
        labels: { severity: critical }
        annotations: { summary: "The gallery of {{ $labels.run }} cannot be read, and an earlier one is served." }
