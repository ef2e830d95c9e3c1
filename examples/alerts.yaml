# Prometheus alerts for `kafletch run` and `kafletch worker`.
groups:
  # For streams, and for the tasks of a worker. Prometheus's own `up` shows a process that is gone.
  - name: kafletch-streams
    rules:
      - alert: TaskFailed
        expr: max by (stream) (kafletch_task_state{state="failed"}) == 1
        labels:
          severity: critical
        annotations:
          summary: A task of {{ $labels.stream }} has failed for good.

      - alert: TaskRestarting
        # A task that fails again and again is running for a moment each time.
        expr: sum by (stream) (increase(kafletch_task_errors_total[5m])) > 0
        for: 10m
        labels:
          severity: critical
        annotations:
          summary: A task of {{ $labels.stream }} keeps failing.

      - alert: KafkaUnreachable
        expr: max by (stream) (kafletch_kafka_outage_seconds) > 120
        labels:
          severity: critical
        annotations:
          summary: The requests of {{ $labels.stream }} to Kafka are failing.

      - alert: PartitionStuck
        expr: max by (stream, topic, partition) (kafletch_partition_stuck_seconds) > 300
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.stream }} is stuck in {{ $labels.topic }}-{{ $labels.partition }}."

      - alert: LagGrowing
        # Parquet's lag rises until each file ends, so the lowest points are compared.
        expr: |
          sum by (stream) (min_over_time(kafletch_partition_lag[15m]))
          > 1000 + 1.1 * sum by (stream) (min_over_time(kafletch_partition_lag[15m] offset 15m))
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.stream }} is falling behind."

      - alert: RecordsLost
        # A loss is often found at a start, before the counter was ever seen at 0.
        expr: |
          sum by (stream) (
            increase(kafletch_data_losses_total[1h]) > 0
            or (kafletch_data_losses_total > 0 unless kafletch_data_losses_total offset 1h)
          )
        labels:
          severity: warning
        annotations:
          summary: Records were gone before {{ $labels.stream }} had read them.

  # Every worker reports the whole cluster's values, so they are merged by connector. To watch
  # several clusters, add their label to `by` and `on`.
  - name: kafletch-worker
    rules:
      - alert: ConnectorUnhealthy
        # The worst report counts, so that a worker with a stale view hides nothing.
        expr: |
          min by (connector) (kafka_connect_connector_state) == 0
          unless on (connector) kafka_connect_connector_paused == 1
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: Connector {{ $labels.connector }} is not running.

      - alert: ConnectorTasksMissing
        expr: |
          max by (connector) (
            kafka_connect_connector_task_config_count - kafka_connect_connector_task_count
          ) > 0
          unless on (connector) kafka_connect_connector_paused == 1
        # Long enough for tasks to move from a worker that has died.
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: Connector {{ $labels.connector }} is missing {{ $value }} of its tasks.
