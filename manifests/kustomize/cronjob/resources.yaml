# Made from manifests/chart by manifests/generate.py. Change it in an overlay.
apiVersion: v1
kind: Namespace
metadata:
  labels:
    pod-security.kubernetes.io/enforce: restricted
  name: rebalancer
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  labels:
    app.kubernetes.io/instance: rebalancer
    app.kubernetes.io/name: rebalancer
  name: rebalancer
spec:
  failurePolicy: Fail
  matchConditions:
  - expression: request.userInfo.username == 'system:serviceaccount:rebalancer:rebalancer'
    name: only-the-rebalancer
  matchConstraints:
    resourceRules:
    - apiGroups:
      - ''
      apiVersions:
      - v1
      operations:
      - UPDATE
      resources:
      - nodes
      - pods
      - pods/status
    - apiGroups:
      - ''
      apiVersions:
      - v1
      operations:
      - CREATE
      resources:
      - configmaps
    - apiGroups:
      - coordination.k8s.io
      apiVersions:
      - v1
      operations:
      - CREATE
      resources:
      - leases
    - apiGroups:
      - policy
      apiVersions:
      - v1
      operations:
      - CREATE
      - UPDATE
      - DELETE
      resources:
      - poddisruptionbudgets
    - apiGroups:
      - rebalancer.internal
      apiVersions:
      - v1
      operations:
      - CREATE
      - UPDATE
      resources:
      - pinsets
  validations:
  - expression: variables.resource != 'nodes' || (size(variables.changedMetadata) == 0 && variables.changedSpec.all(k,
      k == 'taints') && variables.newTaints.filter(t, t.key != 'rebalancer/avoid' || t.effect != 'PreferNoSchedule')
      == variables.oldTaints.filter(t, t.key != 'rebalancer/avoid' || t.effect != 'PreferNoSchedule'))
    message: on a node, the rebalancer may change only its own PreferNoSchedule taint
    reason: Forbidden
  - expression: |-
      variables.resource != 'pods' || (variables.samePodSpec && (variables.changesCost || ( variables.changedMetadata.all(k, k in ['labels', 'annotations', 'ownerReferences']) && variables.newLabels.all(k, k == variables.hash
        || (k in variables.oldLabels && variables.oldLabels[k] == variables.newLabels[k]))
      && variables.oldLabels.all(k, k == variables.hash || k in variables.newLabels) && variables.changedNotes.all(k, k in ['rebalancer/detached', 'rebalancer/expires']) && (variables.detaches || variables.putsBack || variables.namesParent))))
    message: the rebalancer may only detach a pod from its ReplicaSet, put it back, or mark its replacement
      to go
    reason: Forbidden
  - expression: variables.resource != 'pods/status' || (size(variables.changedMetadata) == 0 && variables.changedStatus.all(k,
      k == 'nominatedNodeName') && !has(variables.old.spec.nodeName) && !has(variables.old.status.nominatedNodeName))
    message: the rebalancer may only nominate a node for a pod that has none
    reason: Forbidden
  - expression: |-
      variables.resource != 'pinsets' || ((request.operation == 'CREATE' || size(variables.changedMetadata) == 0) && variables.newPins.all(k, (k in variables.oldPins && variables.oldPins[k] == variables.newPins[k])
        || variables.new.metadata.managedFields.exists(m,
          timestamp(variables.newPins[k].until) - timestamp(m.time) <= duration('15s'))))
    message: the rebalancer may set only pins that end within 15 s
    reason: Forbidden
  - expression: |-
      variables.resource != 'poddisruptionbudgets' || ( (request.operation == 'CREATE' || variables.oldLabels[?'rebalancer/temporary'].orValue('') == 'true') && (request.operation == 'DELETE' || (variables.newLabels[?'rebalancer/temporary'].orValue('') == 'true'
        && 'rebalancer/expires' in variables.newNotes
        && has(variables.new.spec.maxUnavailable) && string(variables.new.spec.maxUnavailable) == '1'
        && has(variables.new.spec.selector) && size(variables.new.spec.selector) > 0)))
    message: the rebalancer may touch only its own temporary PodDisruptionBudgets
    reason: Forbidden
  - expression: (variables.resource != 'configmaps' || variables.new.metadata.name in ['rebalancer-history',
      'rebalancer-memory']) && (variables.resource != 'leases' || variables.new.metadata.name == 'rebalancer')
    message: the rebalancer may create only its own ConfigMap and Lease
    reason: Forbidden
  variables:
  - expression: 'request.resource.resource + (request.?subResource.orValue('''') == '''' ? '''' : ''/''
      + request.subResource)'
    name: resource
  - expression: dyn(object)
    name: new
  - expression: dyn(oldObject)
    name: old
  - expression: variables.new.spec.filter(k, !(k in variables.old.spec) || variables.old.spec[k] != variables.new.spec[k])
      + variables.old.spec.filter(k, !(k in variables.new.spec))
    name: changedSpec
  - expression: variables.new.status.filter(k, !(k in variables.old.status) || variables.old.status[k]
      != variables.new.status[k]) + variables.old.status.filter(k, !(k in variables.new.status))
    name: changedStatus
  - expression: (variables.new.metadata.filter(k, !(k in variables.old.metadata) || variables.old.metadata[k]
      != variables.new.metadata[k]) + variables.old.metadata.filter(k, !(k in variables.new.metadata)))
      .filter(k, !(k in ['managedFields', 'generation', 'resourceVersion']))
    name: changedMetadata
  - expression: variables.new.spec.?taints.orValue([])
    name: newTaints
  - expression: variables.old.spec.?taints.orValue([])
    name: oldTaints
  - expression: variables.new.metadata.?labels.orValue({})
    name: newLabels
  - expression: variables.old.metadata.?labels.orValue({})
    name: oldLabels
  - expression: variables.new.metadata.?annotations.orValue({})
    name: newNotes
  - expression: variables.old.metadata.?annotations.orValue({})
    name: oldNotes
  - expression: variables.new.metadata.?ownerReferences.orValue([])
    name: newOwners
  - expression: variables.old.metadata.?ownerReferences.orValue([])
    name: oldOwners
  - expression: variables.newOwners.filter(o, !(o in variables.oldOwners))
    name: addedOwners
  - expression: variables.oldOwners.filter(o, !(o in variables.newOwners))
    name: removedOwners
  - expression: variables.new.?pins.orValue({})
    name: newPins
  - expression: 'request.operation == ''CREATE'' ? {} : variables.old.?pins.orValue({})'
    name: oldPins
  - expression: |-
      variables.changedSpec.all(k, k == 'tolerations' && variables.new.spec.tolerations.all(t,
        t in variables.old.spec.?tolerations.orValue([])
        || (t.key == 'node.kubernetes.io/memory-pressure' && t.effect == 'NoSchedule')))
    name: samePodSpec
  - expression: variables.newNotes.filter(k, !(k in variables.oldNotes) || variables.oldNotes[k] != variables.newNotes[k])
      + variables.oldNotes.filter(k, !(k in variables.newNotes))
    name: changedNotes
  - expression: variables.oldOwners.exists(o, o.kind == 'ReplicaSet' && o.?controller.orValue(false))
    name: inReplicaSet
  - expression: ('rollouts-pod-template-hash' in variables.oldLabels) != ('rollouts-pod-template-hash'
      in variables.newLabels)
    name: inRollout
  - expression: 'variables.inRollout ? ''rollouts-pod-template-hash'' : ''pod-template-hash'''
    name: hash
  - expression: 'variables.inRollout ? ''Rollout'' : ''Deployment'''
    name: parent
  - expression: |-
      variables.hash in variables.oldLabels && !(variables.hash in variables.newLabels) && 'rebalancer/detached' in variables.newNotes && 'rebalancer/expires' in variables.newNotes && variables.newNotes['rebalancer/detached'] == variables.oldLabels[variables.hash] && size(variables.removedOwners) == 0 && size(variables.addedOwners) <= 1 && variables.addedOwners.all(o, o.kind == variables.parent
        && !o.?controller.orValue(false) && !o.?blockOwnerDeletion.orValue(false))
      && variables.inReplicaSet
    name: detaches
  - expression: '''rebalancer/detached'' in variables.oldNotes && variables.hash in variables.newLabels
      && variables.newLabels[variables.hash] == variables.oldNotes[''rebalancer/detached''] && !(''rebalancer/detached''
      in variables.newNotes) && !(''rebalancer/expires'' in variables.newNotes) && size(variables.addedOwners)
      == 0 && variables.removedOwners.all(o, o.kind == variables.parent && !o.?controller.orValue(false))'
    name: putsBack
  - expression: |-
      variables.changedMetadata.all(k, k == 'ownerReferences') && 'rebalancer/detached' in variables.oldNotes && size(variables.oldOwners) == 0 && size(variables.newOwners) == 1 && variables.newOwners.all(o, o.kind in ['Deployment', 'Rollout']
        && !o.?controller.orValue(false) && !o.?blockOwnerDeletion.orValue(false))
    name: namesParent
  - expression: '''controller.kubernetes.io/pod-deletion-cost'''
    name: cost
  - expression: |-
      variables.changedMetadata.all(k, k == 'annotations') && variables.changedNotes.all(k, k == variables.cost) && (variables.oldNotes[?variables.cost].orValue('') == '-2147483641'
        || (variables.newNotes[?variables.cost].orValue('') == '-2147483641' && variables.inReplicaSet))
    name: changesCost
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  labels:
    app.kubernetes.io/instance: rebalancer
    app.kubernetes.io/name: rebalancer
  name: rebalancer
spec:
  policyName: rebalancer
  validationActions:
  - Deny
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/instance: rebalancer
    app.kubernetes.io/name: rebalancer
  name: rebalancer-move
rules:
- apiGroups:
  - ''
  resources:
  - pods/eviction
  verbs:
  - create
- apiGroups:
  - events.k8s.io
  resources:
  - events
  verbs:
  - create
- apiGroups:
  - ''
  resources:
  - events
  verbs:
  - list
- apiGroups:
  - ''
  resources:
  - pods
  verbs:
  - get
  - patch
- apiGroups:
  - ''
  resources:
  - nodes
  verbs:
  - get
  - patch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/instance: rebalancer
    app.kubernetes.io/name: rebalancer
  name: rebalancer-read
rules:
- apiGroups:
  - ''
  resources:
  - limitranges
  - namespaces
  - nodes
  - persistentvolumeclaims
  - persistentvolumes
  - pods
  - replicationcontrollers
  - resourcequotas
  - services
  verbs:
  - list
  - watch
- apiGroups:
  - ''
  resourceNames:
  - cluster-autoscaler-status
  - rebalancer-memory
  - rebalancer-pause
  resources:
  - configmaps
  verbs:
  - list
  - watch
- apiGroups:
  - ''
  resourceNames:
  - rebalancer-history
  resources:
  - configmaps
  verbs:
  - list
- apiGroups:
  - apps
  resources:
  - daemonsets
  - deployments
  - replicasets
  - statefulsets
  verbs:
  - list
  - watch
- apiGroups:
  - autoscaling
  resources:
  - horizontalpodautoscalers
  verbs:
  - list
  - watch
- apiGroups:
  - policy
  resources:
  - poddisruptionbudgets
  verbs:
  - list
  - watch
- apiGroups:
  - scheduling.k8s.io
  resources:
  - priorityclasses
  verbs:
  - list
  - watch
- apiGroups:
  - storage.k8s.io
  resources:
  - csinodes
  - storageclasses
  - volumeattachments
  verbs:
  - list
  - watch
- apiGroups:
  - rbac.authorization.k8s.io
  resources:
  - clusterrolebindings
  verbs:
  - list
  - watch
- apiGroups:
  - config.openshift.io
  resources:
  - schedulers
  verbs:
  - list
  - watch
- apiGroups:
  - argoproj.io
  resources:
  - rollouts
  verbs:
  - list
  - watch
- apiGroups:
  - karpenter.sh
  resources:
  - nodeclaims
  - nodepools
  verbs:
  - list
  - watch
- apiGroups:
  - rebalancer.internal
  resourceNames:
  - rebalancer-pins
  resources:
  - pinsets
  verbs:
  - list
  - watch
- apiGroups:
  - metrics.k8s.io
  resources:
  - nodes
  - pods
  verbs:
  - list
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  labels:
    app.kubernetes.io/instance: rebalancer
    app.kubernetes.io/name: rebalancer
  name: rebalancer-move
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: rebalancer-move
subjects:
- apiGroup: rbac.authorization.k8s.io
  kind: User
  name: system:serviceaccount:rebalancer:rebalancer
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  labels:
    app.kubernetes.io/instance: rebalancer
    app.kubernetes.io/name: rebalancer
  name: rebalancer-read
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: rebalancer-read
subjects:
- kind: ServiceAccount
  name: rebalancer
  namespace: rebalancer
---
apiVersion: v1
data:
  policy.yaml: |
    methods:
      handOver: true
      steer: true
      surge: true
    stateNamespace: kube-system
kind: ConfigMap
metadata:
  labels:
    app.kubernetes.io/instance: rebalancer
    app.kubernetes.io/name: rebalancer
  name: rebalancer-policy
  namespace: rebalancer
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  labels:
    app.kubernetes.io/instance: rebalancer
    app.kubernetes.io/name: rebalancer
  name: rebalancer-hand-over
  namespace: kube-system
rules:
- apiGroups:
  - policy
  resources:
  - poddisruptionbudgets
  verbs:
  - create
  - delete
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  labels:
    app.kubernetes.io/instance: rebalancer
    app.kubernetes.io/name: rebalancer
  name: rebalancer-state
  namespace: kube-system
rules:
- apiGroups:
  - coordination.k8s.io
  resources:
  - leases
  verbs:
  - create
- apiGroups:
  - coordination.k8s.io
  resourceNames:
  - rebalancer
  resources:
  - leases
  verbs:
  - get
  - update
- apiGroups:
  - ''
  resources:
  - configmaps
  verbs:
  - create
- apiGroups:
  - ''
  resourceNames:
  - rebalancer-history
  - rebalancer-memory
  resources:
  - configmaps
  verbs:
  - patch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  labels:
    app.kubernetes.io/instance: rebalancer
    app.kubernetes.io/name: rebalancer
  name: rebalancer-hand-over
  namespace: kube-system
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: rebalancer-hand-over
subjects:
- apiGroup: rbac.authorization.k8s.io
  kind: User
  name: system:serviceaccount:rebalancer:rebalancer
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  labels:
    app.kubernetes.io/instance: rebalancer
    app.kubernetes.io/name: rebalancer
  name: rebalancer-state
  namespace: kube-system
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: rebalancer-state
subjects:
- apiGroup: rbac.authorization.k8s.io
  kind: User
  name: system:serviceaccount:rebalancer:rebalancer
---
apiVersion: v1
kind: ServiceAccount
metadata:
  labels:
    app.kubernetes.io/instance: rebalancer
    app.kubernetes.io/name: rebalancer
  name: rebalancer
  namespace: rebalancer
---
apiVersion: batch/v1
kind: CronJob
metadata:
  labels:
    app.kubernetes.io/instance: rebalancer
    app.kubernetes.io/name: rebalancer
  name: rebalancer
  namespace: rebalancer
spec:
  concurrencyPolicy: Forbid
  failedJobsHistoryLimit: 3
  jobTemplate:
    spec:
      activeDeadlineSeconds: 2400
      backoffLimit: 0
      template:
        metadata:
          annotations:
            consul.hashicorp.com/connect-inject: 'false'
            linkerd.io/inject: disabled
          labels:
            app.kubernetes.io/component: run
            app.kubernetes.io/instance: rebalancer
            app.kubernetes.io/name: rebalancer
            kuma.io/sidecar-injection: disabled
            sidecar.istio.io/inject: 'false'
        spec:
          containers:
          - args:
            - run
            - --yes
            - --policy=/etc/rebalancer/policy.yaml
            image: rebalancer:0.1.0
            imagePullPolicy: IfNotPresent
            name: rebalancer
            resources:
              limits:
                cpu: '1'
                memory: 512Mi
              requests:
                cpu: 100m
                memory: 256Mi
            securityContext:
              allowPrivilegeEscalation: false
              capabilities:
                drop:
                - ALL
              readOnlyRootFilesystem: true
            volumeMounts:
            - mountPath: /etc/rebalancer
              name: policy
              readOnly: true
          enableServiceLinks: false
          restartPolicy: Never
          securityContext:
            runAsNonRoot: true
            seccompProfile:
              type: RuntimeDefault
          serviceAccountName: rebalancer
          terminationGracePeriodSeconds: 60
          volumes:
          - configMap:
              name: rebalancer-policy
            name: policy
  schedule: '*/10 * * * *'
  startingDeadlineSeconds: 300
  successfulJobsHistoryLimit: 3
  suspend: false
