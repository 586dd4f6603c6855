# Made from manifests/chart by manifests/generate.py. Change it in an overlay.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  labels:
    app.kubernetes.io/instance: rebalancer
    app.kubernetes.io/name: rebalancer
  name: rebalancer-pins
spec:
  failurePolicy: Ignore
  matchConstraints:
    resourceRules:
    - apiGroups:
      - ''
      apiVersions:
      - v1
      operations:
      - CREATE
      resources:
      - pods/binding
    - apiGroups:
      - rebalancer.internal
      apiVersions:
      - v1
      operations:
      - UPDATE
      resources:
      - pinsets
  paramKind:
    apiVersion: rebalancer.internal/v1
    kind: PinSet
  validations:
  - expression: request.resource.resource != 'pods' || !(variables.key in variables.pins) || variables.new.target.name
      in variables.pins[variables.key].nodes || variables.left <= duration('0s') || variables.left > duration('15s')
    message: the rebalancer is choosing this pod's node; the scheduler tries again in a moment
    reason: Forbidden
  - expression: request.resource.resource != 'pinsets' || !request.dryRun || !has(variables.new.probe)
    messageExpression: '''sees PinSet '' + dyn(params).metadata.uid + '' '' + string(dyn(params).metadata.generation)
      + '' at '' + variables.new.metadata.managedFields.filter(m, m.manager == ''rebalancer-probe'')[0].time'
  variables:
  - expression: dyn(object)
    name: new
  - expression: dyn(params).?pins.orValue({})
    name: pins
  - expression: request.namespace + '.' + request.name
    name: name
  - expression: 'variables.name in variables.pins || size(request.name) <= 5 ? variables.name : variables.name.substring(0,
      size(variables.name) - 5)'
    name: key
  - expression: timestamp(variables.pins[variables.key].until) - timestamp(variables.new.metadata.managedFields[0].time)
    name: left
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  labels:
    app.kubernetes.io/instance: rebalancer
    app.kubernetes.io/name: rebalancer
  name: rebalancer-pins
spec:
  paramRef:
    name: rebalancer-pins
    parameterNotFoundAction: Allow
  policyName: rebalancer-pins
  validationActions:
  - Deny
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/instance: rebalancer
    app.kubernetes.io/name: rebalancer
  name: rebalancer-pins
rules:
- apiGroups:
  - ''
  resources:
  - pods/status
  verbs:
  - patch
- apiGroups:
  - rebalancer.internal
  resources:
  - pinsets
  verbs:
  - create
- apiGroups:
  - rebalancer.internal
  resourceNames:
  - rebalancer-pins
  resources:
  - pinsets
  verbs:
  - patch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  labels:
    app.kubernetes.io/instance: rebalancer
    app.kubernetes.io/name: rebalancer
  name: rebalancer-pins
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: rebalancer-pins
subjects:
- apiGroup: rbac.authorization.k8s.io
  kind: User
  name: system:serviceaccount:rebalancer:rebalancer
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  labels:
    app.kubernetes.io/instance: rebalancer
    app.kubernetes.io/name: rebalancer
  name: pinsets.rebalancer.internal
spec:
  group: rebalancer.internal
  names:
    kind: PinSet
    listKind: PinSetList
    plural: pinsets
    singular: pinset
  scope: Cluster
  versions:
  - name: v1
    schema:
      openAPIV3Schema:
        description: The nodes that new pods may be bound to, for a few seconds each.
        properties:
          pins:
            additionalProperties:
              properties:
                nodes:
                  items:
                    type: string
                  minItems: 1
                  type: array
                until:
                  format: date-time
                  type: string
              required:
              - nodes
              - until
              type: object
            description: By NAMESPACE.POD, or by NAMESPACE. and the pod's generateName.
            maxProperties: 1000
            type: object
          probe:
            description: Set in a dry run, to ask the admission policy what it sees.
            type: string
        type: object
        x-kubernetes-validations:
        - message: the only PinSet is named rebalancer-pins
          rule: self.metadata.name == 'rebalancer-pins'
    served: true
    storage: true
