# usage: protocol-tests/promtool test rules protocol-tests/alerts.test.yaml
rule_files: [../examples/alerts.yaml]
evaluation_interval: 1m

tests:
  - name: a healthy connector raises nothing
    interval: 1m
    input_series:
      - series: kafka_connect_connector_state{connector="orders", instance="a"}
        values: 1x10
      - series: kafka_connect_connector_task_count{connector="orders", instance="a"}
        values: 3x10
      - series: kafka_connect_connector_task_config_count{connector="orders", instance="a"}
        values: 3x10
      - series: kafka_connect_connector_paused{connector="orders", instance="a"}
        values: 0x10
    alert_rule_test:
      - {eval_time: 10m, alertname: ConnectorUnhealthy, exp_alerts: []}
      - {eval_time: 10m, alertname: ConnectorTasksMissing, exp_alerts: []}

  - name: a failed connector raises one alert for all workers, until it runs again
    interval: 1m
    input_series:
      - series: kafka_connect_connector_state{connector="orders", instance="a"}
        values: 0x5 1x5
      - series: kafka_connect_connector_state{connector="orders", instance="b"}
        values: 0x5 1x5
      - series: kafka_connect_connector_paused{connector="orders", instance="a"}
        values: 0x11
      - series: kafka_connect_connector_paused{connector="orders", instance="b"}
        values: 0x11
    alert_rule_test:
      - {eval_time: 1m, alertname: ConnectorUnhealthy, exp_alerts: []}
      - eval_time: 2m
        alertname: ConnectorUnhealthy
        exp_alerts:
          - exp_labels: {connector: orders, severity: critical}
            exp_annotations: {summary: Connector orders is not running.}
      - {eval_time: 6m, alertname: ConnectorUnhealthy, exp_alerts: []}

  - name: missing tasks are counted once for all workers, until they run again
    interval: 1m
    input_series:
      - series: kafka_connect_connector_task_count{connector="orders", instance="a"}
        values: 1x7 3x3
      - series: kafka_connect_connector_task_count{connector="orders", instance="b"}
        values: 1x7 3x3
      - series: kafka_connect_connector_task_config_count{connector="orders", instance="a"}
        values: 3x11
      - series: kafka_connect_connector_task_config_count{connector="orders", instance="b"}
        values: 3x11
    alert_rule_test:
      - {eval_time: 4m, alertname: ConnectorTasksMissing, exp_alerts: []}
      - eval_time: 5m
        alertname: ConnectorTasksMissing
        exp_alerts:
          - exp_labels: {connector: orders, severity: warning}
            exp_annotations: {summary: Connector orders is missing 2 of its tasks.}
      - {eval_time: 8m, alertname: ConnectorTasksMissing, exp_alerts: []}

  - name: a worker with a stale view hides nothing
    interval: 1m
    input_series:
      - series: kafka_connect_connector_state{connector="orders", instance="a"}
        values: 0x10
      - series: kafka_connect_connector_state{connector="orders", instance="b"}
        values: 1x10
      - series: kafka_connect_connector_task_count{connector="orders", instance="a"}
        values: 2x10
      - series: kafka_connect_connector_task_count{connector="orders", instance="b"}
        values: 3x10
      - series: kafka_connect_connector_task_config_count{connector="orders", instance="a"}
        values: 3x10
      - series: kafka_connect_connector_task_config_count{connector="orders", instance="b"}
        values: 3x10
    alert_rule_test:
      - eval_time: 10m
        alertname: ConnectorUnhealthy
        exp_alerts:
          - exp_labels: {connector: orders, severity: critical}
            exp_annotations: {summary: Connector orders is not running.}
      - eval_time: 10m
        alertname: ConnectorTasksMissing
        exp_alerts:
          - exp_labels: {connector: orders, severity: warning}
            exp_annotations: {summary: Connector orders is missing 1 of its tasks.}

  - name: a rebalance raises nothing
    interval: 1m
    input_series:
      - series: kafka_connect_connector_state{connector="orders", instance="a"}
        values: 1 0 1x8
      - series: kafka_connect_connector_task_count{connector="orders", instance="a"}
        values: 3 0 1 2 3x6
      - series: kafka_connect_connector_task_config_count{connector="orders", instance="a"}
        values: 3x10
      - series: kafka_connect_connector_paused{connector="orders", instance="a"}
        values: 0x10
    alert_rule_test:
      - {eval_time: 1m, alertname: ConnectorUnhealthy, exp_alerts: []}
      - {eval_time: 3m, alertname: ConnectorUnhealthy, exp_alerts: []}
      - {eval_time: 3m, alertname: ConnectorTasksMissing, exp_alerts: []}
      - {eval_time: 6m, alertname: ConnectorTasksMissing, exp_alerts: []}

  - name: a pause silences both alerts, until it ends
    interval: 1m
    input_series:
      - series: kafka_connect_connector_state{connector="orders", instance="a"}
        values: 0x20
      - series: kafka_connect_connector_task_count{connector="orders", instance="a"}
        values: 0x20
      - series: kafka_connect_connector_task_config_count{connector="orders", instance="a"}
        values: 3x20
      - series: kafka_connect_connector_paused{connector="orders", instance="a"}
        values: 1x10 0x9
    alert_rule_test:
      - {eval_time: 10m, alertname: ConnectorUnhealthy, exp_alerts: []}
      - {eval_time: 10m, alertname: ConnectorTasksMissing, exp_alerts: []}
      - eval_time: 20m
        alertname: ConnectorUnhealthy
        exp_alerts:
          - exp_labels: {connector: orders, severity: critical}
            exp_annotations: {summary: Connector orders is not running.}
      - eval_time: 20m
        alertname: ConnectorTasksMissing
        exp_alerts:
          - exp_labels: {connector: orders, severity: warning}
            exp_annotations: {summary: Connector orders is missing 3 of its tasks.}

  - name: a pause silences no other connector
    interval: 1m
    input_series:
      - series: kafka_connect_connector_state{connector="orders", instance="a"}
        values: 0x10
      - series: kafka_connect_connector_task_count{connector="orders", instance="a"}
        values: 0x10
      - series: kafka_connect_connector_task_config_count{connector="orders", instance="a"}
        values: 3x10
      - series: kafka_connect_connector_paused{connector="orders", instance="a"}
        values: 0x10
      - series: kafka_connect_connector_paused{connector="refunds", instance="a"}
        values: 1x10
    alert_rule_test:
      - eval_time: 10m
        alertname: ConnectorUnhealthy
        exp_alerts:
          - exp_labels: {connector: orders, severity: critical}
            exp_annotations: {summary: Connector orders is not running.}
      - eval_time: 10m
        alertname: ConnectorTasksMissing
        exp_alerts:
          - exp_labels: {connector: orders, severity: warning}
            exp_annotations: {summary: Connector orders is missing 3 of its tasks.}

  - name: a healthy stream raises nothing, although its lag rises until each file ends
    interval: 1m
    input_series:
      - {series: 'kafletch_task_state{stream="s", state="failed"}', values: 0x60}
      - {series: 'kafletch_task_errors_total{stream="s"}', values: 0x40 1x20}
      - {series: 'kafletch_kafka_outage_seconds{stream="s"}', values: 0x58 20 0}
      - {series: 'kafletch_data_losses_total{stream="s"}', values: 0x60}
      - {series: 'kafletch_partition_stuck_seconds{stream="s", topic="t", partition="0"}', values: 0x60}
      - series: kafletch_partition_lag{stream="s", topic="t", partition="0"}
        values: 0+9000x9 0+9000x9 0+9000x9 0+9000x9 0+9000x9 0+9000x9
    alert_rule_test:
      - {eval_time: 59m, alertname: TaskFailed, exp_alerts: []}
      - {eval_time: 52m, alertname: TaskRestarting, exp_alerts: []}
      - {eval_time: 59m, alertname: KafkaUnreachable, exp_alerts: []}
      - {eval_time: 59m, alertname: PartitionStuck, exp_alerts: []}
      - {eval_time: 59m, alertname: LagGrowing, exp_alerts: []}
      - {eval_time: 59m, alertname: RecordsLost, exp_alerts: []}

  - name: each trouble of a stream raises its alert
    interval: 1m
    input_series:
      - {series: 'kafletch_task_state{stream="s", state="failed"}', values: 1x60}
      - {series: 'kafletch_task_errors_total{stream="s"}', values: 0+1x60}
      - {series: 'kafletch_kafka_outage_seconds{stream="s"}', values: 0+60x60}
      - {series: 'kafletch_data_losses_total{stream="s"}', values: 1x60}
      - {series: 'kafletch_partition_stuck_seconds{stream="s", topic="t", partition="0"}', values: 0+60x60}
      - {series: 'kafletch_partition_lag{stream="s", topic="t", partition="0"}', values: 0+9000x60}
    alert_rule_test:
      - eval_time: 50m
        alertname: TaskFailed
        exp_alerts:
          - exp_labels: {stream: s, severity: critical}
            exp_annotations: {summary: A task of s has failed for good.}
      - eval_time: 50m
        alertname: TaskRestarting
        exp_alerts:
          - exp_labels: {stream: s, severity: critical}
            exp_annotations: {summary: A task of s keeps failing.}
      - eval_time: 50m
        alertname: KafkaUnreachable
        exp_alerts:
          - exp_labels: {stream: s, severity: critical}
            exp_annotations: {summary: The requests of s to Kafka are failing.}
      - eval_time: 50m
        alertname: PartitionStuck
        exp_alerts:
          - exp_labels: {stream: s, topic: t, partition: "0", severity: critical}
            exp_annotations: {summary: s is stuck in t-0.}
      - eval_time: 50m
        alertname: LagGrowing
        exp_alerts:
          - exp_labels: {stream: s, severity: warning}
            exp_annotations: {summary: s is falling behind.}
      - eval_time: 50m
        alertname: RecordsLost
        exp_alerts:
          - exp_labels: {stream: s, severity: warning}
            exp_annotations: {summary: Records were gone before s had read them.}
