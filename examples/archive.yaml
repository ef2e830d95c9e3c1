# Lands a topic in Parquet, each record exactly once.
streams:
  - id: archive
    tasks: 2
    input:
      type: kafka
      brokers: [localhost:9092]
      topics: [events]
      consumer_group: archive
    output:
      type: parquet
      path: ./lake
      roll_interval_ms: 60000

metrics:
  listen: 127.0.0.1:9464
