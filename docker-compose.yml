# Kafka, Redis and every role on one host. docs/operations.md says how to use it and what is untested.
name: stream-rec

x-role: &role
  build: .
  restart: unless-stopped
  init: true
  user: "10001"
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  stop_grace_period: 15s
  depends_on:
    kafka: { condition: service_healthy }
    redis: { condition: service_healthy }

x-addresses: &addresses
  STREAM_REC_KAFKA: kafka:19092
  STREAM_REC_REDIS: redis://redis:6379

x-ready: &ready
  interval: 10s
  timeout: 5s
  retries: 3
  start_period: 120s

x-worker: &worker
  <<: *role
  environment:
    <<: *addresses
    STREAM_REC_MONITORING__PROBE_HOST: 0.0.0.0
    STREAM_REC_MONITORING__PROBE_PORTS: '{"ingest": 8721, "rank": 8721, "train": 8721, "monitor": 8721}'
  healthcheck:
    <<: *ready
    test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8721/readyz')"]

services:
  kafka:
    image: apache/kafka:4.4.0
    restart: unless-stopped
    ports: ["127.0.0.1:9092:9092"]
    volumes: ["kafka:/var/lib/kafka/data"]
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_LISTENERS: HOST://:9092,INTERNAL://:19092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: HOST://127.0.0.1:9092,INTERNAL://kafka:19092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: HOST:PLAINTEXT,INTERNAL:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INTERNAL
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-broker-api-versions.sh, --bootstrap-server, "kafka:19092"]
      interval: 15s
      timeout: 15s
      retries: 4
      start_period: 60s

  redis:
    image: redis:7.2
    restart: unless-stopped
    command: [redis-server, --appendonly, "yes", --appendfsync, everysec, --maxmemory-policy, noeviction]
    ports: ["127.0.0.1:6379:6379"]
    volumes: ["redis:/data"]
    healthcheck:
      test: [CMD-SHELL, "redis-cli ping | grep -q PONG"]
      interval: 5s
      timeout: 3s
      retries: 3
      start_period: 120s

  ingest:
    <<: *worker
    command: [worker, ingest]

  rank:
    <<: *worker
    command: [worker, rank]

  train:
    <<: *worker
    command: [worker, train]
    cpu_shares: 256 # a refit must not delay events or lists

  monitor:
    <<: *worker
    command: [worker, monitor]

  api:
    <<: *role
    command: [serve]
    ports: ["127.0.0.1:8720:8720"]
    environment:
      <<: *addresses
      STREAM_REC_HTTP__HOST: 0.0.0.0
      STREAM_REC_HTTP__PORT: 8720
      STREAM_REC_API_KEY: ${STREAM_REC_API_KEY:?choose a key for the HTTP API, and export it or put it in .env}
    healthcheck:
      <<: *ready
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8720/readyz')"]

volumes:
  kafka:
  redis:
