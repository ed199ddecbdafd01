# promtool test rules alerts.test.yml
rule_files: [alerts.yml]
evaluation_interval: 1m
tests:
  - name: A healthy gate, a flood that is only observed, and a brief hold raise nothing.
    interval: 1m
    input_series:
      - { series: 'up{job="dropgate"}', values: 1x90 }
      - { series: 'dropgate_records_total{route="a", outcome="accepted"}', values: 0+60000x90 }
      - { series: 'dropgate_records_total{route="a", outcome="refused"}', values: 0+1200x90 }
      - { series: 'dropgate_records_total{route="quiet", outcome="refused"}', values: 0+6x90 }
      - { series: 'dropgate_records_total{route="observed", outcome="refused"}', values: 0+60000x90 }
      - { series: 'dropgate_route_observing{route="observed"}', values: 1x90 }
      - { series: 'dropgate_route_ready{route="a"}', values: 1x77 0x2 }
      - { series: 'dropgate_door_refusals_total{route="a", contract="c"}', values: 0+60x90 }
      - { series: 'dropgate_transactions_total{route="a", outcome="aborted"}', values: 0+1x90 }
      - { series: 'dropgate_lag_seconds{route="a", topic="t"}', values: 20x90 }
      - { series: 'dropgate_staging_retention_seconds{route="a", topic="t"}', values: 3600x90 }
      - { series: 'dropgate_contracts_info{instance="1", hash="h"}', values: 1x90 }
      - { series: 'dropgate_contracts_info{instance="2", hash="h"}', values: 1x90 }
      - { series: 'dropgate_contracts_info{instance="3", project="other", hash="its own"}', values: 1x90 }
      - { series: 'dropgate_evicted_keys_total{route="a"}', values: 0 5000x89 }
      - { series: 'dropgate_route_remembers_keys{route="a"}', values: 1x90 }
      - { series: dropgate_registry_up, values: 1x90 }
      - { series: dropgate_contracts_last_reload_successful, values: 1x90 }
      - { series: 'dropgate_open_dead_letters{route="a"}', values: 0 5000x89 }
    promql_expr_test:
      - { expr: 'ALERTS{alertstate="firing"}', eval_time: 80m, exp_samples: [] }

  - name: Each fault raises its alert.
    interval: 1m
    input_series:
      - { series: 'up{job="dropgate"}', values: 0x90 }
      - { series: 'dropgate_records_total{route="a", outcome="accepted"}', values: 0+6000x90 }
      - { series: 'dropgate_records_total{route="a", outcome="refused"}', values: 0+1200x90 }
      - { series: 'dropgate_route_observing{route="a"}', values: 0x90 }
      - { series: 'dropgate_evicted_keys_total{route="a"}', values: 0+1000x90 }
      - { series: 'dropgate_route_remembers_keys{route="a"}', values: 0x90 }
      - { series: 'dropgate_route_ready{route="a", instance="1"}', values: 1x90 }
      - { series: 'dropgate_route_ready{route="a", instance="2"}', values: 0x90 }
      - { series: 'dropgate_door_refusals_total{route="a", contract="c"}', values: 0+600x90 }
      - { series: 'dropgate_transactions_total{route="a", outcome="aborted"}', values: 0+5x90 }
      - { series: 'dropgate_lag_seconds{route="a", topic="t"}', values: 0+60x90 }
      - { series: 'dropgate_staging_retention_seconds{route="a", topic="t"}', values: 3600x90 }
      - { series: 'dropgate_contracts_info{instance="1", hash="old"}', values: 1x90 }
      - { series: 'dropgate_contracts_info{instance="2", hash="new"}', values: 1x90 }
      - { series: dropgate_registry_up, values: 0x90 }
      - { series: dropgate_contracts_last_reload_successful, values: 0x90 }
      - { series: 'dropgate_open_dead_letters{route="a"}', values: 5000x90 }
    promql_expr_test:
      - { expr: 'ALERTS{alertname="DropgateLagNearRetention"}', eval_time: 30m, exp_samples: [] }
      - expr: sum by (alertname, route) (ALERTS{alertstate="firing"})
        eval_time: 80m
        exp_samples:
          - { labels: '{alertname="DropgateDown"}', value: 1 }
          - { labels: '{alertname="DropgateRouteHeld", route="a"}', value: 1 }
          - { labels: '{alertname="DropgateRefusalFlood", route="a"}', value: 1 }
          - { labels: '{alertname="DropgateDoorRefusals", route="a"}', value: 1 }
          - { labels: '{alertname="DropgateLagging", route="a"}', value: 1 }
          - { labels: '{alertname="DropgateLagNearRetention", route="a"}', value: 1 }
          - { labels: '{alertname="DropgateTransactionsAborting", route="a"}', value: 1 }
          - { labels: '{alertname="DropgateRegistryDown"}', value: 1 }
          - { labels: '{alertname="DropgateContractsRefused"}', value: 1 }
          - { labels: '{alertname="DropgateContractsDiffer"}', value: 1 }
          - { labels: '{alertname="DropgateKeysEvicted", route="a"}', value: 1 }
          - { labels: '{alertname="DropgateKeysNotRemembered", route="a"}', value: 1 }
          - { labels: '{alertname="DropgateDeadLettersWaiting", route="a"}', value: 1 }

  - name: One burst over two gates is a flood. An agent that is always busy, a quiet one and a backlog are not.
    interval: 1m
    input_series:
      - { series: 'dropgate_busiest_agent_drops{route="a", agent="loop", instance="1"}', values: _x80 40000x4 stale }
      - { series: 'dropgate_busiest_agent_drops{route="a", agent="loop", instance="2"}', values: _x80 40000x4 stale }
      - { series: 'dropgate_busiest_agent_drops{route="a", agent="woken"}', values: 20x79 110000x4 20x5 }
      - { series: 'dropgate_busiest_agent_drops{route="a", agent="steady"}', values: 900000x90 }
      - { series: 'dropgate_busiest_agent_drops{route="a", agent="quiet"}', values: 2x79 900x10 }
      - { series: 'dropgate_busiest_agent_drops{route="behind", agent="usual"}', values: 9000x79 200000x4 9000x5 }
      - { series: 'dropgate_lag_seconds{route="behind", topic="t"}', values: 0+60x79 0x10 }
    promql_expr_test:
      - expr: sum by (route, agent) (ALERTS{alertname="DropgateAgentFlood", alertstate="firing"})
        eval_time: 83m
        exp_samples:
          - { labels: '{route="a", agent="loop"}', value: 1 }
          - { labels: '{route="a", agent="woken"}', value: 1 }
      - { expr: 'ALERTS{alertname="DropgateAgentFlood"}', eval_time: 88m, exp_samples: [] }

  - name: Stages and readers that keep up, are idle, restart or have brief trouble raise nothing.
    interval: 1m
    input_series:
      - { series: 'dropgate_consumer_members{route="a", name="busy", contract="c", instance="1"}', values: 2x90 }
      - { series: 'dropgate_consumer_lag{route="a", name="busy", contract="c", instance="1"}', values: 300x90 }
      - { series: 'dropgate_consumer_lag_seconds{route="a", name="busy", contract="c", instance="1"}', values: 500x90 }
      - { series: 'dropgate_stage_drops_total{route="a", name="busy", contract="c", instance="1", outcome="done"}', values: 0+600x90 }
      - { series: 'dropgate_consumer_members{route="a", name="busy", contract="c", instance="2"}', values: 2x90 }
      - { series: 'dropgate_consumer_lag{route="a", name="busy", contract="c", instance="2"}', values: 300x90 }
      - { series: 'dropgate_consumer_lag_seconds{route="a", name="busy", contract="c", instance="2"}', values: 500x90 }
      - { series: 'dropgate_stage_drops_total{route="a", name="busy", contract="c", instance="2", outcome="done"}', values: 0+600x90 }
      - { series: 'dropgate_stage_failing{route="a", name="busy", contract="c"}', values: 0x76 1x3 0x9 }
      - { series: 'dropgate_stage_held{route="a", name="busy", contract="c"}', values: 0x76 1x3 0x9 }
      - { series: 'dropgate_consumer_open_letters{route="a", name="busy", contract="c"}', values: 0x59 3x30 }
      - { series: 'dropgate_consumer_members{route="a", name="idle", contract="c"}', values: 1x90 }
      - { series: 'dropgate_consumer_lag{route="a", name="idle", contract="c"}', values: 0x90 }
      - { series: 'dropgate_consumer_lag_seconds{route="a", name="idle", contract="c"}', values: 0x90 }
      - { series: 'dropgate_consumer_open_letters{route="a", name="idle", contract="c"}', values: 2x59 0x30 }
      - { series: 'dropgate_consumer_members{route="a", name="stopped", contract="c"}', values: 0x90 }
      - { series: 'dropgate_consumer_lag{route="a", name="stopped", contract="c"}', values: 0x90 }
      - { series: 'dropgate_consumer_lag_seconds{route="a", name="stopped", contract="c"}', values: 0x90 }
      - { series: 'dropgate_consumer_members{route="a", name="restarted", contract="c"}', values: 1x76 0x3 1x9 }
      - { series: 'dropgate_consumer_lag{route="a", name="restarted", contract="c"}', values: 0x76 10+10x3 0x9 }
      - { series: 'dropgate_consumer_lag_seconds{route="a", name="restarted", contract="c"}', values: 0x76 60+60x3 0x9 }
      - { series: 'dropgate_consumers_survey_successful', values: 1x73 0x6 1x9 }
      - { series: 'up{job="dropgate"}', values: 1x90 }
    promql_expr_test:
      - { expr: 'ALERTS{alertstate="firing"}', eval_time: 80m, exp_samples: [] }

  - name: A consumer without members is gone once, however many gates say so, until a member is back.
    interval: 1m
    input_series:
      - { series: 'dropgate_consumer_members{route="a", name="gone", contract="c", instance="1"}', values: 1x9 0x49 1x9 }
      - { series: 'dropgate_consumer_lag{route="a", name="gone", contract="c", instance="1"}', values: 0x9 10+10x49 0x9 }
      - { series: 'dropgate_consumer_lag_seconds{route="a", name="gone", contract="c", instance="1"}', values: 0x9 60+60x49 0x9 }
      - { series: 'dropgate_consumer_members{route="a", name="gone", contract="c", instance="2"}', values: 1x9 0x49 1x9 }
      - { series: 'dropgate_consumer_lag{route="a", name="gone", contract="c", instance="2"}', values: 0x9 10+10x49 0x9 }
      - { series: 'dropgate_consumer_lag_seconds{route="a", name="gone", contract="c", instance="2"}', values: 0x9 60+60x49 0x9 }
    promql_expr_test:
      - { expr: 'ALERTS{alertname="DropgateConsumerGone", alertstate="firing"}', eval_time: 15m, exp_samples: [] }
      - expr: sum by (name) (ALERTS{alertname="DropgateConsumerGone", alertstate="firing"})
        eval_time: 16m
        exp_samples:
          - { labels: '{name="gone"}', value: 1 }
      - { expr: 'ALERTS{alertname="DropgateConsumerStuck", alertstate="firing"}', eval_time: 50m, exp_samples: [] }
      - { expr: 'ALERTS{alertname="DropgateConsumerLagging", alertstate="firing"}', eval_time: 50m, exp_samples: [] }
      - { expr: 'ALERTS{alertname="DropgateConsumerGone", alertstate="firing"}', eval_time: 60m, exp_samples: [] }

  - name: A consumer is stuck if nothing moves. One that is slow, or has one slow drop, only lags.
    interval: 1m
    input_series:
      - { series: 'dropgate_consumer_members{route="a", name="reader", contract="c"}', values: 1x60 }
      - { series: 'dropgate_consumer_lag{route="a", name="reader", contract="c"}', values: 5+10x60 }
      - { series: 'dropgate_consumer_lag_seconds{route="a", name="reader", contract="c"}', values: 0+60x60 }
      # Its series move to another gate.
      - { series: 'dropgate_consumer_members{route="a", name="stage", contract="c", instance="1"}', values: 1x29 stale }
      - { series: 'dropgate_consumer_lag{route="a", name="stage", contract="c", instance="1"}', values: 5x29 stale }
      - { series: 'dropgate_consumer_lag_seconds{route="a", name="stage", contract="c", instance="1"}', values: 0+60x29 stale }
      - { series: 'dropgate_stage_drops_total{route="a", name="stage", contract="c", instance="1", outcome="done"}', values: 70x29 stale }
      - { series: 'dropgate_consumer_members{route="a", name="stage", contract="c", instance="2"}', values: _x30 1x30 }
      - { series: 'dropgate_consumer_lag{route="a", name="stage", contract="c", instance="2"}', values: _x30 5x30 }
      - { series: 'dropgate_consumer_lag_seconds{route="a", name="stage", contract="c", instance="2"}', values: _x30 1800+60x30 }
      - { series: 'dropgate_stage_drops_total{route="a", name="stage", contract="c", instance="2", outcome="done"}', values: _x30 70x30 }
      - { series: 'dropgate_consumer_members{route="a", name="crashing", contract="c"}', values: 1 0x3 1 0x3 1 0x3 1 0x3 1 0x3 1 0x3 1 0x3 1 0x3 1 0x3 1 0x3 1 0x3 1 0x3 }
      - { series: 'dropgate_consumer_lag{route="a", name="crashing", contract="c"}', values: 5x60 }
      - { series: 'dropgate_consumer_lag_seconds{route="a", name="crashing", contract="c"}', values: 0+60x60 }
      - { series: 'dropgate_consumer_members{route="a", name="slow", contract="c"}', values: 1x60 }
      - { series: 'dropgate_consumer_lag{route="a", name="slow", contract="c"}', values: 5+10x60 }
      - { series: 'dropgate_consumer_lag_seconds{route="a", name="slow", contract="c"}', values: 0+30x60 }
      - { series: 'dropgate_consumer_members{route="a", name="burst", contract="c"}', values: 1x60 }
      - { series: 'dropgate_consumer_lag{route="a", name="burst", contract="c"}', values: 9000-100x60 }
      - { series: 'dropgate_consumer_lag_seconds{route="a", name="burst", contract="c"}', values: 0+60x60 }
      - { series: 'dropgate_consumer_members{route="a", name="one-slow-drop", contract="c"}', values: 1x60 }
      - { series: 'dropgate_consumer_lag{route="a", name="one-slow-drop", contract="c"}', values: 1x60 }
      - { series: 'dropgate_consumer_lag_seconds{route="a", name="one-slow-drop", contract="c"}', values: 0+60x60 }
      - { series: 'dropgate_stage_drops_total{route="a", name="one-slow-drop", contract="c", outcome="done"}', values: 0+600x60 }
    promql_expr_test:
      - { expr: 'ALERTS{alertname="DropgateConsumerStuck", alertstate="firing"}', eval_time: 19m, exp_samples: [] }
      - expr: sum by (name) (ALERTS{alertname="DropgateConsumerStuck", alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - { labels: '{name="reader"}', value: 1 }
          - { labels: '{name="stage"}', value: 1 }
          - { labels: '{name="crashing"}', value: 1 }
      - expr: sum by (name) (ALERTS{alertname="DropgateConsumerStuck", alertstate="firing"})
        eval_time: 40m
        exp_samples:
          - { labels: '{name="reader"}', value: 1 }
          - { labels: '{name="stage"}', value: 1 }
          - { labels: '{name="crashing"}', value: 1 }
      - expr: sum by (name) (ALERTS{alertname="DropgateConsumerLagging", alertstate="firing"})
        eval_time: 40m
        exp_samples:
          - { labels: '{name="reader"}', value: 1 }
          - { labels: '{name="stage"}', value: 1 }
          - { labels: '{name="crashing"}', value: 1 }
          - { labels: '{name="slow"}', value: 1 }
          - { labels: '{name="burst"}', value: 1 }
          - { labels: '{name="one-slow-drop"}', value: 1 }
      - { expr: 'ALERTS{alertname="DropgateConsumerGone", alertstate="firing"}', eval_time: 39m, exp_samples: [] }

  - name: A drop that times out three times and is set aside, and the gates' own backlog, are no fault of a consumer.
    interval: 1m
    input_series:
      - { series: 'dropgate_consumer_members{route="a", name="timeouts", contract="c"}', values: 1x30 }
      - { series: 'dropgate_consumer_lag{route="a", name="timeouts", contract="c"}', values: 1x16 0x13 }
      - { series: 'dropgate_consumer_lag_seconds{route="a", name="timeouts", contract="c"}', values: 0+60x16 0x13 }
      - { series: 'dropgate_consumer_members{route="behind", name="after-backlog", contract="c"}', values: 1x30 }
      - { series: 'dropgate_consumer_lag{route="behind", name="after-backlog", contract="c"}', values: 50x30 }
      - { series: 'dropgate_consumer_lag_seconds{route="behind", name="after-backlog", contract="c"}', values: 3600x30 }
      - { series: 'dropgate_lag_seconds{route="behind", topic="t"}', values: 3600x30 }
    promql_expr_test:
      - { expr: 'max_over_time(ALERTS{alertname=~"DropgateConsumer.*", alertstate="firing"}[30m])', eval_time: 30m, exp_samples: [] }

  - name: Failing handlers, a held stage, open letters and a failing survey each raise one alert, which ends with its cause.
    interval: 1m
    input_series:
      - { series: 'dropgate_stage_failing{route="a", name="failing", contract="c", instance="1"}', values: 1x39 0x9 }
      - { series: 'dropgate_stage_failing{route="a", name="failing", contract="c", instance="2"}', values: 1x39 0x9 }
      - { series: 'dropgate_stage_held{route="a", name="held", contract="c", instance="1"}', values: 1x39 0x9 }
      - { series: 'dropgate_stage_held{route="a", name="held", contract="c", instance="2"}', values: 1x39 0x9 }
      - { series: 'dropgate_consumer_open_letters{route="a", name="poisoned", contract="c", instance="1"}', values: 1x39 0x9 }
      - { series: 'dropgate_consumer_open_letters{route="a", name="poisoned", contract="c", instance="2"}', values: 1x39 0x9 }
      - { series: 'dropgate_consumers_survey_successful{instance="1"}', values: 1x49 }
      - { series: 'dropgate_consumers_survey_successful{instance="3"}', values: 0x39 1x9 }
      - { series: 'up{job="dropgate"}', values: 1x49 }
    promql_expr_test:
      - { expr: 'ALERTS{alertname="DropgateConsumerLettersWaiting", alertstate="firing"}', eval_time: 29m, exp_samples: [] }
      - expr: sum by (alertname, name) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples:
          - { labels: '{alertname="DropgateStageFailing", name="failing"}', value: 1 }
          - { labels: '{alertname="DropgateStageHeld", name="held"}', value: 1 }
          - { labels: '{alertname="DropgateConsumerLettersWaiting", name="poisoned"}', value: 1 }
          - { labels: '{alertname="DropgateConsumerSurveyFailing"}', value: 1 }
      - { expr: ALERTS, eval_time: 40m, exp_samples: [] }
