# Copied from rebalancer/executor/pin_objects.yaml by manifests/generate.py.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: pinsets.rebalancer.internal
  labels:
    app.kubernetes.io/name: rebalancer
spec:
  group: rebalancer.internal
  scope: Cluster
  names: {kind: PinSet, listKind: PinSetList, plural: pinsets, singular: pinset}
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          description: The nodes that new pods may be bound to, for a few seconds each.
          type: object
          x-kubernetes-validations:
            - rule: self.metadata.name == 'rebalancer-pins'
              message: the only PinSet is named rebalancer-pins
          properties:
            pins:
              description: By NAMESPACE.POD, or by NAMESPACE. and the pod's generateName.
              type: object
              maxProperties: 1000
              additionalProperties:
                type: object
                required: [nodes, until]
                properties:
                  nodes: {type: array, minItems: 1, items: {type: string}}
                  until: {type: string, format: date-time}
            probe:
              description: Set in a dry run, to ask the admission policy what it sees.
              type: string
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: rebalancer-pins
  labels:
    app.kubernetes.io/name: rebalancer
spec:
  # Whatever goes wrong here, the pod is bound.
  failurePolicy: Ignore
  paramKind: {apiVersion: rebalancer.internal/v1, kind: PinSet}
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods/binding], operations: [CREATE]}
      - {apiGroups: [rebalancer.internal], apiVersions: [v1], resources: [pinsets], operations: [UPDATE]}
  variables:
    - {name: new, expression: dyn(object)}
    - {name: pins, expression: "dyn(params).?pins.orValue({})"}
    - {name: name, expression: "request.namespace + '.' + request.name"}
    # A generated name ends in five random characters.
    - name: key
      expression: >-
        variables.name in variables.pins || size(request.name) <= 5
        ? variables.name : variables.name.substring(0, size(variables.name) - 5)
    # CEL has no clock, but the API server stamps the Binding's managedFields with its own.
    - name: left
      expression: >-
        timestamp(variables.pins[variables.key].until)
        - timestamp(variables.new.metadata.managedFields[0].time)
  validations:
    # A pin that ends too far ahead is ignored, so that none can hold a pod back for long.
    - reason: Forbidden
      message: the rebalancer is choosing this pod's node; the scheduler tries again in a moment
      expression: >-
        request.resource.resource != 'pods' || !(variables.key in variables.pins)
        || variables.new.target.name in variables.pins[variables.key].nodes
        || variables.left <= duration('0s') || variables.left > duration('15s')
    # The refusal tells the rebalancer which PinSet the policy sees, and the API server's time.
    - expression: request.resource.resource != 'pinsets' || !request.dryRun || !has(variables.new.probe)
      messageExpression: >-
        'sees PinSet ' + dyn(params).metadata.uid + ' ' + string(dyn(params).metadata.generation) + ' at '
        + variables.new.metadata.managedFields.filter(m, m.manager == 'rebalancer-probe')[0].time
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: rebalancer-pins
  labels:
    app.kubernetes.io/name: rebalancer
spec:
  policyName: rebalancer-pins
  validationActions: [Deny]
  paramRef: {name: rebalancer-pins, parameterNotFoundAction: Allow}
