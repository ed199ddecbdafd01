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
