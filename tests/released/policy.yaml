apiVersion: rebalancer/v1
kind: Policy
scope:
  nodeSelector: role=worker
protections:
  lift:
  - bare
  minAge: 1h
  minReplicas: 2
  priorityBelow: 1000
  storageClasses:
  - fast
  anyLocalStorage: true
  withoutBudget: true
profiles:
- name: all
  scope:
    namespaceSelector: '!frozen'
    podSelector: movable=yes
    targetSelector: disk=ssd
  goals:
    rules:
      scope:
        namespaces:
        - search
        podSelector: tier=index
      taints: false
      namespaceSelector: false
      podAffinity: false
      podAntiAffinity: false
      spread: false
      poolRules: false
    preferences:
      scope:
        namespaces:
        - search
        podSelector: tier=index
    consolidate:
      scope:
        excludeNamespaces:
        - training
      below:
        nvidia.com/gpu: 25
      moreThanNodes: 2
      resources:
      - nvidia.com/gpu
    apart:
      scope:
        excludeNamespaces:
        - batch
        excludeOwnerKinds:
        - ReplicationController
      softAntiAffinity: false
      softSpread: false
    balance:
      scope:
        excludeNamespaces:
        - vault
      maxPerNode: 2
      thresholds:
        low:
          query: 30
        high:
          query: 70
        relative: true
        moreThanNodes: 1
      source: prometheus
    retire:
      rules:
      - scope:
          excludeNamespaces:
          - dev
          podSelector: tier=api
        restarts: 40
        states:
        - CrashLoopBackOff
        initContainers: true
      - scope:
          excludeNamespaces:
          - forensics
          podSelector: tier=cron
          excludeOwnerKinds:
          - Job
        olderThan: 10m
        states:
        - Failed
        reasons:
        - OutOfcpu
        exitCodes:
        - 137
        initContainers: true
      - scope:
          namespaces:
          - preview
          podSelector: tier=demo
          ownerKinds:
          - ReplicaSet
        olderThan: 1d
        states:
        - Pending
        exitCodes:
        - 1
        conditions:
        - type: Ready
          status: 'False'
          reason: ContainersNotReady
          olderThan: 15m
        initContainers: true
        ephemeralContainers: true
- name: all-2
  scope:
    namespaceSelector: '!frozen'
    podSelector: movable=yes
    targetSelector: disk=ssd
  goals:
    rules:
      scope:
        namespaces:
        - mail
        podSelector: tier=queue
      onlyTaints:
      - dedicated=db
      nodeAffinity: false
      namespaceSelector: false
      podAffinity: false
      podAntiAffinity: false
      spread: false
      poolRules: false
    preferences:
      scope:
        namespaces:
        - mail
        podSelector: tier=queue
      nodeAffinity: false
      softTaints: true
      onlyTaints:
      - dedicated=db
    consolidate:
      enabled: false
    apart:
      scope:
        namespaces:
        - shop
        podSelector: tier=web
      fairShare: false
      softAntiAffinity: false
    balance:
      enabled: false
- name: all-3
  scope:
    namespaceSelector: '!frozen'
    podSelector: movable=yes
    targetSelector: disk=ssd
  goals:
    rules:
      scope:
        namespaces:
        - cache
        podSelector: tier=redis
      taints: false
      nodeAffinity: false
      namespaceSelector: false
      podAffinity: false
      spread: false
      poolRules: false
    preferences:
      enabled: false
    consolidate:
      enabled: false
    apart:
      enabled: false
    balance:
      enabled: false
- name: all-4
  scope:
    namespaceSelector: '!frozen'
    podSelector: movable=yes
    targetSelector: disk=ssd
  goals:
    rules:
      scope:
        namespaces:
        - shop
        podSelector: tier=web
      taints: false
      nodeAffinity: false
      namespaceSelector: false
      podAffinity: false
      podAntiAffinity: false
      poolRules: false
    preferences:
      enabled: false
    consolidate:
      enabled: false
    apart:
      enabled: false
    balance:
      enabled: false
methods:
  handOver: false
limits:
  moves: 50
  perNode: 3
  perNamespace: 4
  gracePeriodSeconds: 20
usage:
  prometheus:
    url: http://prometheus.monitoring:9090
    query: node:busy
