# cargo run --example exactly_once_sink -- examples/exactly_once_sink.yaml
input: {brokers: [localhost:9092], topics: [numbers], consumer_group: totals}
processors:
  - {type: numbers, multiple_of: 3}
output: {type: totals, path: ./totals}
