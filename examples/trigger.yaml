# Posts each poll's records to a service, and commits them after its 2xx.
input:
  type: kafka
  brokers: [localhost:9092]
  topics: [orders]
  consumer_group: order-hook
output:
  type: http
  url: http://localhost:8080/orders
  max_attempts: 3
  on_error: dead_letter
  dead_letter_topic: orders-refused
