# Each has its entry in ops/runbook.md.
groups:
  - name: dropgate
    rules:
      - alert: DropgateDown
        expr: absent(up{job="dropgate"} == 1)
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "No gate answers, so nothing reaches a sink."
          runbook: ops/runbook.md#dropgatedown
      - alert: DropgateRouteHeld
        expr: min by (route) (dropgate_route_ready) == 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "Records of {{ $labels.route }} do not flow on every partition."
          runbook: ops/runbook.md#dropgaterouteheld
      - alert: DropgateRefusalFlood
        expr: |
          (
            sum by (route) (rate(dropgate_records_total{outcome="refused"}[5m])) > 1
            and
            sum by (route) (rate(dropgate_records_total{outcome="refused"}[5m]))
              / sum by (route) (rate(dropgate_records_total[5m])) > 0.1
          )
          unless on (route) dropgate_route_observing == 1
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "The gate refuses more than a tenth of {{ $labels.route }}."
          runbook: ops/runbook.md#dropgaterefusalflood
      - alert: DropgateAgentFlood
        # Gates that work off a backlog make every agent look busy.
        expr: |
          sum by (route, agent) (dropgate_busiest_agent_drops) > 50000
          unless
          sum by (route, agent) (dropgate_busiest_agent_drops)
            < 10 * avg_over_time(sum by (route, agent) (dropgate_busiest_agent_drops)[1d:5m] offset 1h)
          unless on (route) max_over_time(dropgate_lag_seconds[10m]) > 300
        for: 1m
        labels: { severity: warning }
        annotations:
          summary: "The agent {{ $labels.agent }} sends far more drops to {{ $labels.route }} than it usually does."
          runbook: ops/runbook.md#dropgateagentflood
      - alert: DropgateDoorRefusals
        expr: sum by (route, contract) (rate(dropgate_door_refusals_total[5m])) > 5
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "Doors keep refusing {{ $labels.contract }}, which leaves no dead letters."
          runbook: ops/runbook.md#dropgatedoorrefusals
      - alert: DropgateLagging
        expr: max by (route) (dropgate_lag_seconds) > 300
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "Records of {{ $labels.route }} have waited for more than 5 minutes."
          runbook: ops/runbook.md#dropgatelagging
      - alert: DropgateLagNearRetention
        expr: max by (route, topic) (dropgate_lag_seconds / dropgate_staging_retention_seconds) > 0.5
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "Unjudged records in {{ $labels.topic }} are past half of its retention."
          runbook: ops/runbook.md#dropgatelagnearretention
      - alert: DropgateTransactionsAborting
        expr: sum by (route) (increase(dropgate_transactions_total{outcome="aborted"}[10m])) > 20
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "Transactions of {{ $labels.route }} keep aborting."
          runbook: ops/runbook.md#dropgatetransactionsaborting
      - alert: DropgateRegistryDown
        expr: min(dropgate_registry_up) == 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "The schema registry does not answer."
          runbook: ops/runbook.md#dropgateregistrydown
      - alert: DropgateContractsRefused
        expr: min(dropgate_contracts_last_reload_successful) == 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "A gate refuses the contracts on its disk, and keeps the old ones."
          runbook: ops/runbook.md#dropgatecontractsrefused
      - alert: DropgateContractsDiffer
        expr: count by (project) (count by (project, hash) (dropgate_contracts_info)) > 1
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "The gates do not all have the same contracts."
          runbook: ops/runbook.md#dropgatecontractsdiffer
      - alert: DropgateKeysEvicted
        expr: max by (route) (increase(dropgate_evicted_keys_total[10m])) > 0
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.route }} forgets keyed drops before their window is over."
          runbook: ops/runbook.md#dropgatekeysevicted
      - alert: DropgateKeysNotRemembered
        expr: min by (route) (dropgate_route_remembers_keys) == 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "A gate may not use the keys topic of {{ $labels.route }}, so retries reach the sink."
          runbook: ops/runbook.md#dropgatekeysnotremembered
      - alert: DropgateDeadLettersWaiting
        expr: max by (route) (min_over_time(dropgate_open_dead_letters[1d])) > 1000
        for: 1h
        labels: { severity: info }
        annotations:
          summary: "{{ $labels.route }} has had more than 1,000 open dead letters all day."
          runbook: ops/runbook.md#dropgatedeadletterswaiting
