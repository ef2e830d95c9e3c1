# Prometheus alerts for `kafletch worker`. Every worker reports the whole cluster's values, so
# they are merged by connector. To watch several clusters, add their label to `by` and `on`.
groups:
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
