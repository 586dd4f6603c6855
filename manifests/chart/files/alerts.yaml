groups:
  - name: rebalancer
    rules:
      - alert: RebalancerBlockedForADay
        # The range bridges restarts, which would otherwise start the day again.
        expr: |
          max without (instance, pod) (
            max_over_time(rebalancer_refusals{reason=~"budget|budget-overlap|downtime|no-surge|admission|backoff|keeps-returning|selector-not-enforced"}[30m])
            or max_over_time(rebalancer_refusals{goal="rules", reason=~"no-fit|bad-landing"}[30m])
          ) > 0
        for: 1d
        labels: {severity: warning}
        annotations:
          summary: Moves for the goal {{ $labels.goal }} have been refused for a day ({{ $labels.reason }}).
          description: "`rebalancer plan` names the pods, and says what would free them."
      - alert: RebalancerMarkOutlivedItsExpiry
        expr: time() - max without (instance, pod) (rebalancer_mark_expiry_timestamp_seconds > 0) > 1800
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A temporary {{ $labels.kind }} expired more than 30 minutes ago, and has not been removed.
          description: Find out why runs have stopped or fail. `rebalancer cleanup` removes it now.
      - alert: RebalancerNotSucceeding
        expr: |
          time() - max without (instance, pod) (rebalancer_last_success_timestamp_seconds) > 3600
          or (
            max without (instance, pod, version) (rebalancer_build_info)
            unless max without (instance, pod) (rebalancer_last_success_timestamp_seconds)
          )
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: No run has succeeded for over an hour.
          description: The log of the last run says why.
      - alert: RebalancerAbsent
        expr: absent(rebalancer_build_info)
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: No metrics of the rebalancer have been seen for an hour.
          description: It is not running, is not scraped, or cannot reach its Pushgateway.
      - alert: RebalancerPolicyBroken
        expr: min without (instance, pod) (rebalancer_policy_valid) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The policy file cannot be used, so the previous one is still in force.
          description: The next restart will fail. `rebalancer policy check` names the mistake.
      - alert: RebalancerLandingsMispredicted
        expr: |
          sum without (instance, pod, predicted) (increase(rebalancer_landings_total{predicted="false"}[6h]))
          / (sum without (instance, pod, predicted) (increase(rebalancer_landings_total[6h])) >= 10)
          > 0.2
        labels: {severity: info}
        annotations:
          summary: More than a fifth of replacements land on a node that was not predicted.
          description: The scheduler may not score in the default way. Name its strategy under `schedulers` in the policy.
      - alert: RebalancerPausedForADay
        expr: max without (instance, pod) (max_over_time(rebalancer_paused[30m])) == 1
        for: 1d
        labels: {severity: info}
        annotations:
          summary: Moves have been paused for a day.
          description: Delete the ConfigMap rebalancer-pause to resume.
