# One host, with Prometheus, Grafana and Jaeger. WORK is a folder of yours that holds `data`, and gets `run`.
#
#     export WORK=$PWD OWNER=$(id -u):$(id -g) CHESSPRINT_TOKEN=$(openssl rand -hex 16)
#     docker compose -f deploy/compose.yaml up --scale worker=2
#
# To serve the finished run:
#
#     docker compose -f deploy/compose.yaml run --rm enroll
#     docker compose -f deploy/compose.yaml up api prometheus grafana jaeger
#
# On localhost: the live page at 7411, the query service at 7420 and 7421, Grafana at 3000, Prometheus at 9090 and Jaeger at 16686.
name: chessprint

x-service: &service
  build: { context: .., dockerfile: deploy/Dockerfile, target: cpu }
  user: ${OWNER:?set OWNER to uid:gid}
  read_only: true
  tmpfs: [/tmp]
  # A service exits with 0 only when the run has finished. There is no limit, since workers and ingest services fail
  # at each start for as long as a failed coordinator lingers.
  restart: on-failure
  stop_grace_period: 2m
  environment:
    CHESSPRINT_TOKEN: ${CHESSPRINT_TOKEN:?set CHESSPRINT_TOKEN to 16 or more random characters}
    CHESSPRINT_PRESET: ${PRESET:-compact}
    CHESSPRINT_SERVICES_LINGER_SECONDS: "30"
    # So that a service that was away at the end still hears of it.
    CHESSPRINT_SERVICES_STAY_WHEN_FINISHED: "true"
    OTEL_EXPORTER_OTLP_ENDPOINT: http://jaeger:4318

services:
  coordinator:
    <<: *service
    restart: on-failure:20
    command: serve coordinator style --data /work/data --out /work/run --listen 0.0.0.0:7411
    volumes: ["${WORK:?set WORK to a folder that holds data}:/work"]
    ports: ["127.0.0.1:7411:7411"]
  ingest:
    <<: *service
    command: serve ingest --data /work/data --coordinator coordinator:7411 --listen 0.0.0.0:7411
    volumes: ["${WORK}:/work:ro"]
  worker:
    <<: *service
    command: serve worker --coordinator coordinator:7411 --listen 0.0.0.0:7411

  enroll:
    <<: *service
    profiles: [enroll]
    restart: "no"
    command: enroll --data /work/data --model /work/run --out /work/gallery
    volumes: ["${WORK}:/work"]
  api:
    <<: *service
    profiles: [api]
    restart: unless-stopped
    command: serve api --gallery /work/gallery --listen 0.0.0.0:7420
    volumes: ["${WORK}:/work:ro"]
    deploy: { replicas: 2 }
    ports: ["127.0.0.1:7420-7421:7420"]
    healthcheck: { test: [CMD, /usr/local/bin/chessprint, wait, --listening, "127.0.0.1:7420"], interval: 5s, timeout: 2s, start_period: 10m }

  prometheus:
    image: docker.io/prom/prometheus:v3.5.0
    volumes: ["./monitoring:/etc/prometheus:ro"]
    secrets: [token]
    ports: ["127.0.0.1:9090:9090"]
  grafana:
    image: docker.io/grafana/grafana:12.1.0
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboard.json
    volumes:
      - ./monitoring/dashboard.json:/etc/grafana/dashboard.json:ro
      - ./monitoring/datasources.yaml:/etc/grafana/provisioning/datasources/chessprint.yaml:ro
    ports: ["127.0.0.1:3000:3000"]
  jaeger:
    image: docker.io/jaegertracing/all-in-one:1.72.0
    ports: ["127.0.0.1:16686:16686"]

secrets:
  token: { environment: CHESSPRINT_TOKEN }
