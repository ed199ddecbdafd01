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
      # Every gate of a route exports the same series for its stages and readers, so these take the max over gates.
      - alert: DropgateConsumerGone
        expr: |
          max by (route, name, contract) (dropgate_consumer_lag_seconds) > 60
          and max by (route, name, contract) (dropgate_consumer_members) == 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.name }} has no members, and drops of {{ $labels.contract }} wait for it on {{ $labels.route }}."
          runbook: ops/runbook.md#dropgateconsumergone
      - alert: DropgateConsumerStuck
        # A sample's time less the age is when the oldest waiting drop was staged. That hardly changes while a burst is
        # worked off, so the lag must not have fallen either. One that keeps crashing has members only now and then.
        expr: |
          abs(
            max by (route, name, contract) (timestamp(dropgate_consumer_lag_seconds) - dropgate_consumer_lag_seconds)
            - max by (route, name, contract) (
              timestamp(dropgate_consumer_lag_seconds offset 15m) - dropgate_consumer_lag_seconds offset 15m
            )
          ) < 5
          and max by (route, name, contract) (dropgate_consumer_lag)
            >= max by (route, name, contract) (dropgate_consumer_lag offset 15m)
          and max by (route, name, contract) (max_over_time(dropgate_consumer_members[10m])) > 0
          unless max by (route, name, contract) (increase(dropgate_stage_drops_total[15m])) > 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.name }} has made no progress on {{ $labels.contract }} of {{ $labels.route }} for 20 minutes."
          runbook: ops/runbook.md#dropgateconsumerstuck
      - alert: DropgateStageFailing
        expr: max by (route, name, contract) (dropgate_stage_failing) == 1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "The handler of {{ $labels.name }} fails for nearly all drops of {{ $labels.contract }} on {{ $labels.route }}."
          runbook: ops/runbook.md#dropgatestagefailing
      - alert: DropgateStageHeld
        expr: max by (route, name, contract) (dropgate_stage_held) == 1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.name }} on {{ $labels.route }} waits for a broker, a topic, a permission or a schema."
          runbook: ops/runbook.md#dropgatestageheld
      - alert: DropgateConsumerLagging
        # The age counts from staging, so it includes the gates' own lag.
        expr: |
          max by (route, name, contract) (dropgate_consumer_lag_seconds) > 900
          and max by (route, name, contract) (max_over_time(dropgate_consumer_members[10m])) > 0
          unless on (route) dropgate_lag_seconds > 300
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "Drops of {{ $labels.contract }} on {{ $labels.route }} have waited for {{ $labels.name }} for more than 15 minutes."
          runbook: ops/runbook.md#dropgateconsumerlagging
      - alert: DropgateConsumerLettersWaiting
        expr: |
          max by (route, name, contract) (dropgate_consumer_open_letters) > 0
          and max by (route, name, contract) (dropgate_consumer_open_letters offset 30m) > 0
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.name }} has open dead letters of {{ $labels.contract }} on {{ $labels.route }}, and had some 30 minutes ago."
          runbook: ops/runbook.md#dropgateconsumerletterswaiting
      - alert: DropgateConsumerSurveyFailing
        expr: min(dropgate_consumers_survey_successful) == 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "A gate cannot read the state of the stages and readers, so it has no metrics for them."
          runbook: ops/runbook.md#dropgateconsumersurveyfailing
