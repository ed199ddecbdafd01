# ops/helm/project-values prints the first two from a project's folder.
# The text of dropgate.toml. The chart sets the contracts folder and the address to listen on.
config: ""
# By path within the contracts folder: each file in base64.
contracts: {}

image:
  # The image that you have built from the Dockerfile, and pushed.
  repository: dropgate
  # Without it, the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

replicas: 2
# A Secret whose keys become environment variables, for the config's ${VARIABLES}.
environmentSecret: ""
# A Secret of the type kubernetes.io/tls, which is mounted at /tls. The config must name /tls/tls.crt and /tls/tls.key.
tlsSecret: ""
# Secrets that are mounted at /secrets/NAME, such as Kafka's certificates.
mountedSecrets: []
# Further options of `dropgate gate`, such as --start-from.
extraArgs: []

serviceAccount:
  # Such as eks.amazonaws.com/role-arn, for MSK's IAM login.
  annotations: {}
podAnnotations: {}
resources:
  requests: { cpu: "1", memory: 256Mi }
  limits: { cpu: "2", memory: 1Gi }
nodeSelector: {}
tolerations: []
affinity: {}
