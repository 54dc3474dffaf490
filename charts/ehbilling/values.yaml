# One release serves one ledger and one Stripe account. ci/ has complete examples.

image:
  # Required. No image is published: push your build to your own registry.
  repository: ""
  # Defaults to the chart's appVersion.
  tag: ""
  # "sha256:...". Takes precedence over the tag.
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# One Deployment for each entry.
consumerGroups:
  # The group's name at Event Hubs or Kafka. For RabbitMQ it only names the Deployment.
  - name: $Default
    # id: eu        # Suffix of the Deployment's name. Required if two entries have the same name.
    # replicas: 4
    # settings: {}  # These override `settings` and `secrets` below, so that each
    # secrets: {}   # entry can read another hub, topic or queue.

# Pods in each group; with KEDA, the minimum.
replicas: 2

# Each becomes the variable EHBILLING_<NAME>. "" selects the default, shown in brackets.
# A list is joined with commas. A pod is not given the settings of another source.
settings:
  # Required: a code such as usd, or "event" if every event names its own.
  CURRENCY: ""
  # These three define which events are duplicates. They are immutable after the first charge.
  BILLING_SCOPE: "" # [default] differs between products that share a Stripe account
  IDENTITY: "" # [account] or order
  PERIOD_KIND: "" # [month] or day

  # For taking over from another billing system.
  START_POSITION: "" # earliest, checkpoint, latest or a time; read at the first start only
  FIRST_PERIOD: "" # events of earlier periods become dead letters
  EVENT_MAPPING: "" # a jq program that converts your own events; it may have several lines

  # Charges above a cap are held for an operator. Minor units, like usd:100000,eur:90000.
  CAP_PER_CHARGE: ""
  CAP_PER_CUSTOMER_PERIOD: ""
  MAX_ADVANCE: "" # [35d] a charge is held until its period is this near; "off", in quotes, for no limit
  GROWTH_LIMIT: "" # [25] times the customer's largest paid charge; "off", in quotes, for no limit
  REQUIRE_APPROVAL: "" # [false] holds each new charge until `ehbilling charges approve`
  RETRY_SCHEDULE: "" # [24h,72h,168h] for soft card declines; "off", in quotes, for none
  SWEEP_INTERVAL: "" # [30s]
  NOTIFY_URL: "" # receives a POST for each outcome; requires secrets.NOTIFY_SECRET
  PUBLIC_URL: "" # enables payment links, such as https://pay.example.com; requires webhook.enabled
  MERCHANT_NAME: "" # your name on the pages of payment links; the host of PUBLIC_URL by default

  SOURCE: eventhubs # or kafka, rabbitmq

  # Event Hubs. The namespace and the account URL authenticate with workloadIdentity;
  # the connection strings under `secrets` are the alternative.
  EVENTHUB_NAMESPACE: "" # NAME.servicebus.windows.net
  EVENTHUB_NAME: "" # [the connection string's EntityPath]
  EVENTHUB_WEBSOCKETS: "" # [false] true uses port 443 instead of 5671
  BLOB_ACCOUNT_URL: "" # https://NAME.blob.core.windows.net
  BLOB_CONTAINER: checkpoints

  KAFKA_BROKERS: "" # host:port,host:port
  KAFKA_TOPIC: ""
  KAFKA_TLS: "" # [false]
  KAFKA_SASL_MECHANISM: "" # plain, scram-sha-256 or scram-sha-512
  KAFKA_SASL_USERNAME: ""

  RABBITMQ_QUEUE: ""

  DATABASE_AUTH: "" # [password] or entra
  MIGRATE: "" # [true; false with migration.enabled]

  STRIPE_API_BASE: "" # [Stripe's API]
  STRIPE_RATE: "" # [60; 18 with a test key] requests per second, shared by all pods; 0 is no limit
  STRIPE_TIMEOUT: 60s

  OWNERSHIP_EXPIRY: 120s # at least STRIPE_TIMEOUT plus two intervals
  OWNERSHIP_INTERVAL: 5s
  DRAIN_TIMEOUT: 90s # at least STRIPE_TIMEOUT; the pod's grace period is this plus 30s

  CONCURRENCY: "" # [256] concurrent charges per pod
  CHECKPOINT_EVERY: "" # [10000] events
  CHECKPOINT_INTERVAL: "" # [1s]

  LOG_LEVEL: "" # [info]
  OIDC_ISSUER: "" # signs people in to the console: https://login.microsoftonline.com/TENANT_ID/v2.0
  OIDC_CLIENT_ID: ""
  PPROF_ADDR: "" # [off] 127.0.0.1:6060 can be reached with kubectl port-forward

# Each names a Secret that already exists: {name: my-secret, key: my-key}. The key defaults
# to the setting's name. They are mounted as files, so a changed Secret reaches running pods.
secrets:
  DATABASE_URL: {} # required
  STRIPE_API_KEY: {} # required
  STRIPE_WEBHOOK_SECRET: {}
  EVENTHUB_CONNECTION_STRING: {}
  BLOB_CONNECTION_STRING: {}
  KAFKA_SASL_PASSWORD: {}
  RABBITMQ_URL: {}
  TLS_CA: {} # an extra certificate authority for Kafka or RabbitMQ, as PEM
  NOTIFY_SECRET: {}
  CONSOLE_TOKEN: {} # one viewer's token
  ACCESS_TOKENS: {} # name:role:token entries for the API and the console
  OIDC_CLIENT_SECRET: {}

# These set HTTP_ADDR (probes and metrics), WEBHOOK_ADDR and CONSOLE_ADDR.
ports:
  http: 8080
  webhook: 8081
  console: 8082

# Webhooks report the outcome of bank debits and 3-D Secure sooner than polling. Requires secrets.STRIPE_WEBHOOK_SECRET,
# unless the listener only serves the payment links of settings.PUBLIC_URL.
webhook:
  enabled: false
  # Publishes https://HOST/webhooks/stripe and, with settings.PUBLIC_URL, https://HOST/pay.
  ingress:
    host: ""
    className: ""
    tlsSecretName: ""
    annotations: {}

# The web console and the API. Requires secrets.ACCESS_TOKENS, secrets.CONSOLE_TOKEN or settings.OIDC_ISSUER.
console:
  enabled: false
  # Publishes the console and the API at https://HOST/.
  ingress:
    host: ""
    className: ""
    tlsSecretName: ""
    annotations: {}

# Microsoft Entra Workload ID. Setting the managed identity's client id turns it on.
workloadIdentity:
  clientId: ""
  tenantId: "" # defaults to the cluster's

serviceAccount:
  create: true
  name: "" # defaults to the release's full name
  annotations: {}

# Runs `ehbilling migrate` before each install and upgrade, so that the pods' role needs no
# privilege to change the schema. Without it each pod migrates as it starts, under a lock.
migration:
  enabled: false
  databaseUrl: {} # the schema's owner; defaults to secrets.DATABASE_URL
  # Defaults to workloadIdentity.clientId. The Job has its own ServiceAccount, <full name>-migrate.
  clientId: ""

resources:
  requests:
    cpu: 100m
    memory: 512Mi
  limits:
    memory: 512Mi # GOMEMLIMIT is 80% of this

podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532 # lets the process read the mounted secrets
  seccompProfile:
    type: RuntimeDefault

podDisruptionBudget:
  enabled: true

# Replaces the default, which prefers other nodes and zones but never blocks a pod.
topologySpreadConstraints: []
nodeSelector: {}
tolerations: []
affinity: {}
priorityClassName: ""
podLabels: {}
podAnnotations: {}
# Other variables, such as HTTPS_PROXY, in Kubernetes' form.
extraEnv: []
# Volumes for the pods and the migration hook, such as a database's root certificate or a Secrets Store CSI volume.
extraVolumes: []
extraVolumeMounts: []
fullnameOverride: ""

# Scales each group by its backlog, with KEDA 2.15 or later. More pods do not raise STRIPE_RATE.
keda:
  enabled: false
  maxReplicas: 8
  backlogPerPod: 5000 # events

# This and prometheusRule need the Prometheus Operator.
serviceMonitor:
  enabled: false
  interval: 30s
  labels: {}

prometheusRule:
  enabled: false
  labels: {}
  # Where you serve ehbilling's repository. Alerts link to docs/runbooks/NAME.md below it.
  runbookBaseUrl: ""
  # How long the source keeps an event. The backlog alert fires at half of it.
  retention: 24h
  # EhbillingChargeUnsettled fires when a charge has had no outcome for this long.
  unsettledAfter: 1h
  # Names of alerts to omit.
  disabled: []

# A ConfigMap for Grafana's dashboard sidecar.
dashboard:
  enabled: false
  labels:
    grafana_dashboard: "1"

# Each ...From is a list of NetworkPolicy peers. An empty list closes that port.
networkPolicy:
  enabled: false
  metricsFrom:
    - namespaceSelector: {}
  webhookFrom:
    - namespaceSelector: {}
  consoleFrom: []
  # Egress rules. With none, egress is open; with some, DNS is allowed as well.
  egress: []
