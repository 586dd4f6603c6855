# A descheduler policy with all ten strategies and all their arguments.
apiVersion: descheduler/v1alpha2
kind: DeschedulerPolicy
nodeSelector: role=worker
maxNoOfPodsToEvictPerNode: 3
maxNoOfPodsToEvictPerNamespace: 4
maxNoOfPodsToEvictTotal: 50
gracePeriodSeconds: 20
evictionFailureEventNotification: true
metricsProviders:
  - source: Prometheus
    prometheus:
      url: http://prometheus.monitoring:9090
      authToken:
        secretReference: {namespace: monitoring, name: reader}
profiles:
  - name: all
    pluginConfig:
      - name: DefaultEvictor
        args:
          nodeFit: true
          nodeSelector: disk=ssd
          labelSelector: {matchLabels: {movable: "yes"}}
          namespaceLabelSelector:
            matchExpressions: [{key: frozen, operator: DoesNotExist}]
          priorityThreshold: {value: 1000}
          minReplicas: 2
          minPodAge: 1h
          noEvictionPolicy: Preferred
          podProtections:
            defaultDisabled: [FailedBarePods]
            extraEnabled: [PodsWithPVC, PodsWithoutPDB]
            config:
              PodsWithPVC:
                protectedStorageClasses: [{name: fast}]
      - name: RemoveDuplicates
        args:
          namespaces: {exclude: [batch]}
          excludeOwnerKinds: [ReplicationController]
      - name: LowNodeUtilization
        args:
          thresholds: {MetricResource: 30}
          targetThresholds: {MetricResource: 70}
          useDeviationThresholds: true
          numberOfNodes: 1
          evictableNamespaces: {exclude: [vault]}
          evictionLimits: {node: 2}
          metricsUtilization:
            source: Prometheus
            prometheus: {query: node:busy}
      - name: HighNodeUtilization
        args:
          thresholds: {nvidia.com/gpu: 25}
          numberOfNodes: 2
          evictionModes: [OnlyThresholdingResources]
          evictableNamespaces: {exclude: [training]}
      - name: RemovePodsViolatingTopologySpreadConstraint
        args:
          namespaces: {include: [shop]}
          labelSelector: {matchLabels: {tier: web}}
          constraints: [DoNotSchedule, ScheduleAnyway]
          topologyBalanceNodeFit: false
      - name: RemovePodsViolatingNodeAffinity
        args:
          namespaces: {include: [search]}
          labelSelector: {matchLabels: {tier: index}}
          nodeAffinityType:
            - requiredDuringSchedulingIgnoredDuringExecution
            - preferredDuringSchedulingIgnoredDuringExecution
      - name: RemovePodsViolatingNodeTaints
        args:
          namespaces: {include: [mail]}
          labelSelector: {matchLabels: {tier: queue}}
          includePreferNoSchedule: true
          includedTaints: [dedicated=db]
      - name: RemovePodsViolatingInterPodAntiAffinity
        args:
          namespaces: {include: [cache]}
          labelSelector: {matchLabels: {tier: redis}}
      - name: RemovePodsHavingTooManyRestarts
        args:
          namespaces: {exclude: [dev]}
          labelSelector: {matchLabels: {tier: api}}
          podRestartThreshold: 40
          includingInitContainers: true
          states: [CrashLoopBackOff]
      - name: RemoveFailedPods
        args:
          namespaces: {exclude: [forensics]}
          labelSelector: {matchLabels: {tier: cron}}
          minPodLifetimeSeconds: 600
          reasons: [OutOfcpu]
          exitCodes: [137]
          includingInitContainers: true
          excludeOwnerKinds: [Job]
      - name: PodLifeTime
        args:
          namespaces: {include: [preview]}
          labelSelector: {matchLabels: {tier: demo}}
          ownerKinds: {include: [ReplicaSet]}
          maxPodLifeTimeSeconds: 86400
          states: [Pending]
          exitCodes: [1]
          conditions:
            - type: Ready
              status: "False"
              reason: ContainersNotReady
              minTimeSinceLastTransitionSeconds: 900
          includingInitContainers: true
          includingEphemeralContainers: true
    plugins:
      balance:
        enabled:
          - RemoveDuplicates
          - LowNodeUtilization
          - HighNodeUtilization
          - RemovePodsViolatingTopologySpreadConstraint
      deschedule:
        enabled:
          - RemovePodsViolatingNodeAffinity
          - RemovePodsViolatingNodeTaints
          - RemovePodsViolatingInterPodAntiAffinity
          - RemovePodsHavingTooManyRestarts
          - RemoveFailedPods
          - PodLifeTime
