image:
  # No image is published. Build one from the Dockerfile, push it, and name it here.
  repository: polychrome
  # Empty means the chart's appVersion.
  tag: ""
  # sha256:..., to pin the image. It wins over the tag.
  digest: ""
  pullPolicy: IfNotPresent
# Such as [{name: registry-login}].
imagePullSecrets: []

# The containers' group. Their user is the image's, or the one that OpenShift picks.
runAsGroup: 65532

# Namespaces to serve, each through a Role. They must exist. Empty means all, through a ClusterRole.
watchNamespaces: []

# The start of every object's name. Empty means the release's name.
fullnameOverride: ""

crds:
  # Install the CRDs and upgrade them with the chart. An uninstall leaves them, and your resources.
  enabled: true

rbac:
  # Make ClusterRoles for people and agents, and add them to the built-in view, edit and admin.
  aggregate: true

admissionPolicy:
  # Whoever sets or changes where a Secret goes must be allowed to read it, and the operator may
  # write no ConfigMaps but its own.
  enabled: true

# Let remotes be on the pod's own loopback, such as a sidecar.
allowLoopback: false

log:
  # debug, info, warning or error.
  level: info
  # json or text.
  format: json

proxy:
  # HTTP_PROXY and HTTPS_PROXY. For one with a password, set these from a Secret in extraEnv.
  http: ""
  https: ""
  # NO_PROXY: host names, domain suffixes and CIDR ranges that are dialled directly.
  noProxy: [.svc, .cluster.local]

# {name, key} of a Secret in the release's namespace that holds a Slack-compatible webhook's URL.
# It is told of drift, of requests for approval and of unknown outcomes.
webhookSecretRef: {}

operator:
  # One works. The others stand by for its Lease.
  replicas: 2
  # How long a leader may be silent before another takes over.
  leaseDuration: 15s
  # A model that judges every tool, at an OpenAI-compatible API.
  classifier:
    url: ""
    model: ""
    timeout: 60s
    # {name, key} of a Secret in the release's namespace, if the API needs a key.
    apiKeySecretRef: {}
  # The limit leaves room for 5,000 services while servers send the largest listings allowed.
  resources:
    requests: {cpu: 100m, memory: 192Mi}
    limits: {memory: 768Mi}
  # These go into the pod as they are.
  extraArgs: []
  extraEnv: []
  extraVolumes: []
  extraVolumeMounts: []
  podAnnotations: {}
  podLabels: {}
  priorityClassName: ""
  nodeSelector: {}
  tolerations: []
  # Empty means that replicas prefer different nodes.
  affinity: {}

gateway:
  # Serve frozen tools to any MCP client, with approvals and audit.
  enabled: false
  # More than one takes PostgreSQL.
  replicas: 1
  # {name, key} of a Secret in the release's namespace that holds a postgresql:// URL. Empty means
  # SQLite on the volume below. `polychrome ledger copy` carries a ledger over.
  ledgerSecretRef: {}
  # The PEM of PostgreSQL's CA, if the system does not know it: {name, key} of one of these.
  ledgerCa:
    configMapRef: {}
    secretRef: {}
  # How long idempotency keys are kept.
  keyRetention: 24h
  # How much of each caller's results and pages the ledger keeps.
  maxStoredBytes: 67108864
  # How long a gated call waits, and how long its request and decision last.
  approvalWait: 45s
  approvalLifetime: 1h
  # Calls a second for each caller.
  rateLimit: 100
  maxRequestBytes: 4194304
  # How long running calls get to end when a pod is stopped.
  drainSeconds: 65
  audit:
    retention: 30d
    # For each namespace. An event takes about 0.8 KiB.
    maxEvents: 2000000
  # A kubernetes.io/tls Secret, to serve HTTPS. For the ServiceMonitor it also needs ca.crt.
  tlsSecretName: ""
  # The gateway's address in registry entries. Set it behind an Ingress.
  publicUrl: ""
  # Origins of clients that run in a browser, such as https://chat.example.com.
  allowOrigins: []
  # An OTLP/HTTP collector for traces, such as http://collector.monitoring.svc:4318.
  otlpEndpoint: ""
  # For the SQLite ledger. An uninstall leaves it.
  volume:
    size: 10Gi
    storageClassName: ""
    existingClaim: ""
    # null on OpenShift, which picks its own.
    fsGroup: 65532
  resources:
    requests: {cpu: 100m, memory: 256Mi}
    limits: {memory: 1Gi}
  # As for the operator.
  extraArgs: []
  extraEnv: []
  extraVolumes: []
  extraVolumeMounts: []
  podAnnotations: {}
  podLabels: {}
  priorityClassName: ""
  nodeSelector: {}
  tolerations: []
  affinity: {}

podDisruptionBudget:
  # Let a drain take one replica at a time.
  enabled: false

networkPolicy:
  enabled: false
  # Peers that may scrape the operator. Empty means any.
  metricsFrom: []
  # Peers that may reach the gateway, Prometheus among them. Empty means any.
  gatewayFrom: []
  # Where the pods may connect: DNS, the API server, your MCP servers. By default, anywhere but
  # link-local and metadata addresses. Cilium matches nothing in the cluster by ipBlock, so there
  # add a policy of its own for the API server.
  egress:
    - ports:
        - {port: 53, protocol: UDP}
        - {port: 53, protocol: TCP}
    - to:
        - namespaceSelector: {}
        - ipBlock: {cidr: 0.0.0.0/0, except: [169.254.0.0/16]}
        - ipBlock: {cidr: "::/0", except: ["fe80::/10", "fd00:ec2::/32"]}

# These two need the Prometheus Operator. Their labels are for its selectors.
serviceMonitor:
  enabled: false
  interval: 60s
  labels: {}
alertRules:
  enabled: false
  labels: {}

dashboard:
  # A ConfigMap for Grafana's sidecar to load.
  enabled: false
  labels: {grafana_dashboard: "1"}
