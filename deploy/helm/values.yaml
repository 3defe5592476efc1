# Built from deploy/Dockerfile. The second is used wherever `gpus` is not 0.
image: chessprint:cpu
cudaImage: chessprint:cuda
imagePullPolicy: IfNotPresent
imagePullSecrets: []

# One of `claim` and `s3` is needed.
storage:
  claim: ""        # a PersistentVolumeClaim that every node can mount, at /work
  s3: ""           # s3://BUCKET/PREFIX
  s3Secret: ""     # a Secret whose keys are the AWS_* variables
serviceAccountName: ""  # of every pod: one of yours that has a role for S3, in place of keys
data: ""           # DATA; by default RELEASE/data in the storage
run: ""            # RUN; by default RELEASE/run in the storage

settings: ""       # a config.toml for every pod
env: []            # more variables for every pod, such as OTEL_EXPORTER_OTLP_ENDPOINT
tokenSecret: ""    # a Secret with the key `token`; by default one is made
user: 65532        # the pods' user and group, which must be able to write to the claim
gracePeriodSeconds: 120  # a stopped pod has this long to save a checkpoint
backoffLimit: 6    # how often each pod of a Job is replaced after a failure; evictions and exits with 75 do not count
listenHost: "[::]" # takes IPv6 and IPv4; use 0.0.0.0 on nodes whose kernels have no IPv6
tls:
  secret: ""       # turns TLS on: a Secret with the keys tls.crt, tls.key and ca.crt
  name: chessprint # the name in its certificate

# Each of these also takes `resources`, `nodeSelector`, `tolerations` and `affinity`.
fetch:
  sources: []      # the release then does nothing but download these, one at a time, to RELEASE/downloads in the claim
ingest:
  sources: []      # none if DATA is there already. Pods take turns at Lichess; fetch from other public servers first
  parts: 1         # pods in the census and in the extraction
training:
  enabled: true    # false only ingests, and holds no GPU meanwhile
  task: style      # or moves or outcome
  style: ""        # for moves: a style model's RUN,
  base: ""         # and an lc0 network to start from, both in the storage
coordinator: {}
ingestServices:
  count: 1
workers:
  count: 1         # may be changed during a run
  gpus: 0          # of each: 0 or 1
evaluate:
  enabled: true    # its pod waits from the start, so with a GPU turn it on only when the run has ended
  parts: 1         # for style, above 1: so many more pods share the embedding
  gpus: 0          # of each
api:
  enabled: false   # serves RUN, as the model of `training.task`, once it has finished
  replicas: 2
  gpus: 0          # of each
  gallery: ""      # one that `enroll` has written in the claim; for style, by default DATA is enrolled in RELEASE/gallery
  moves: ""        # more models to serve, in the storage
  outcome: ""

networkPolicy:
  enabled: true
  from: []         # who may connect besides the release's own pods, such as Prometheus and the callers of `api`
podMonitor:
  enabled: false
  labels: {}
