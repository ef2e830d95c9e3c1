# Copies a topic exactly once, and keeps a file of it too.
input:
  type: kafka
  brokers: [localhost:9092]
  topics: [orders]
  consumer_group: copy
  transactional_offsets: true

outputs:
  - type: kafka
    brokers: [localhost:9092]
    topic: orders-copy
    compression: zstd
    exactly_once: true
    transactional_id: copy
    offset_commit_group: copy
  - type: file
    path: orders.jsonl
