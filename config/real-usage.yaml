# Even out what nodes really use, where requests are far from the truth. Needs metrics-server.
# Requests still decide where a pod fits.
apiVersion: rebalancer/v1
kind: Policy
goals:
  balance:
    source: metrics
    thresholds:
      low: {cpu: 40, memory: 60}
      high: {cpu: 75, memory: 85}
usage:
  sustain: 15m  # a shorter spike moves nothing
# To read Prometheus, set source to prometheus and the thresholds to
# {low: {query: 40}, high: {query: 75}}, and add this under usage:
#   prometheus:
#     url: http://prometheus.monitoring:9090
#     query: 1 - avg by (node) (rate(node_cpu_seconds_total{mode="idle"}[5m]))
#     nodeLabel: node
#     caFile: /etc/prometheus/ca.crt  # for https with a private certificate authority
