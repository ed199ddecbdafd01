# The whole stack with a simulated fleet, for one machine. See docs/deploying.md.
x-dropgate: &dropgate
  # With no `image`, each service gets a tag of its own, and the builds share their cache.
  build: .
  restart: unless-stopped
  read_only: true
  environment: &addresses
    KAFKA_BROKERS: kafka:19092
    REGISTRY_URL: http://registry:8081
  volumes:
    - ./ops/compose/dropgate.toml:/etc/dropgate/dropgate.toml:ro
    - ./schemas/contracts:/etc/dropgate/contracts:ro

x-often: &often
  interval: 5s
  timeout: 15s
  retries: 30

services:
  kafka:
    image: apache/kafka:4.3.1
    restart: unless-stopped
    ports: ["127.0.0.1:9092:9092"]
    volumes: ["kafka:/var/lib/kafka/data"]
    environment:
      KAFKA_NODE_ID: "1"
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@kafka:9093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_LISTENERS: HOST://0.0.0.0:9092,STACK://kafka:19092,CONTROLLER://kafka:9093
      KAFKA_ADVERTISED_LISTENERS: HOST://127.0.0.1:9092,STACK://kafka:19092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: HOST:PLAINTEXT,STACK:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: STACK
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: "0"
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: "1"
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: "1"
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: "1"
    healthcheck:
      <<: *often
      test: ["CMD", "/opt/kafka/bin/kafka-broker-api-versions.sh", "--bootstrap-server", "kafka:19092"]

  # It keeps its schemas in Kafka, so it needs no volume.
  registry:
    image: confluentinc/cp-schema-registry:7.9.1
    restart: unless-stopped
    ports: ["127.0.0.1:8081:8081"]
    depends_on:
      kafka: { condition: service_healthy }
    environment:
      SCHEMA_REGISTRY_HOST_NAME: registry
      SCHEMA_REGISTRY_LISTENERS: http://0.0.0.0:8081
      SCHEMA_REGISTRY_KAFKASTORE_BOOTSTRAP_SERVERS: PLAINTEXT://kafka:19092
    healthcheck:
      <<: *often
      test: ["CMD", "curl", "--fail", "--silent", "http://127.0.0.1:8081/subjects"]

  register:
    <<: *dropgate
    command: ["schemas", "register"]
    restart: on-failure
    depends_on:
      registry: { condition: service_healthy }

  gate:
    <<: *dropgate
    command: ["gate", "--id", "gate-0"]
    ports: ["127.0.0.1:9470:9470"]
    environment:
      <<: *addresses
      OPERATOR_TOKEN: ${OPERATOR_TOKEN:?set it to 16 or more characters; it is the password of the console and of Grafana}
    depends_on:
      register: { condition: service_completed_successfully }
    healthcheck:
      <<: *often
      test: ["CMD", "/usr/local/bin/dropgate", "ready"]

  fleet:
    <<: *dropgate
    command: ["demo", "--kafka"]
    depends_on:
      gate: { condition: service_healthy }

  prometheus:
    image: prom/prometheus:v3.5.0
    restart: unless-stopped
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./ops/prometheus:/etc/prometheus:ro
      - prometheus:/prometheus
    healthcheck:
      <<: *often
      test: ["CMD", "wget", "--spider", "-q", "http://127.0.0.1:9090/-/ready"]

  grafana:
    image: grafana/grafana:12.1.1
    restart: unless-stopped
    ports: ["127.0.0.1:3000:3000"]
    depends_on:
      prometheus: { condition: service_healthy }
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${OPERATOR_TOKEN}
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/dropgate.json
    volumes:
      - ./ops/compose/datasource.yml:/etc/grafana/provisioning/datasources/dropgate.yml:ro
      - ./ops/compose/dashboards.yml:/etc/grafana/provisioning/dashboards/dropgate.yml:ro
      - ./ops/grafana:/etc/grafana/dashboards:ro
      - grafana:/var/lib/grafana
    healthcheck:
      <<: *often
      test: ["CMD", "wget", "--spider", "-q", "http://127.0.0.1:3000/api/health"]

volumes:
  kafka:
  prometheus:
  grafana:
