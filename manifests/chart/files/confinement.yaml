# Fields are compared by walking the objects, so that fields of future releases are covered too.
variables:
  - name: resource
    expression: "request.resource.resource + (request.?subResource.orValue('') == '' ? '' : '/' + request.subResource)"
  - {name: new, expression: dyn(object)}
  - {name: old, expression: dyn(oldObject)}
  - name: changedSpec
    expression: >-
      variables.new.spec.filter(k, !(k in variables.old.spec) || variables.old.spec[k] != variables.new.spec[k])
      + variables.old.spec.filter(k, !(k in variables.new.spec))
  - name: changedStatus
    expression: >-
      variables.new.status.filter(k, !(k in variables.old.status) || variables.old.status[k] != variables.new.status[k])
      + variables.old.status.filter(k, !(k in variables.new.status))
  - name: changedMetadata
    expression: >-
      (variables.new.metadata.filter(k, !(k in variables.old.metadata) || variables.old.metadata[k] != variables.new.metadata[k])
      + variables.old.metadata.filter(k, !(k in variables.new.metadata)))
      .filter(k, !(k in ['managedFields', 'generation', 'resourceVersion']))
  - {name: newTaints, expression: "variables.new.spec.?taints.orValue([])"}
  - {name: oldTaints, expression: "variables.old.spec.?taints.orValue([])"}
  - {name: newLabels, expression: "variables.new.metadata.?labels.orValue({})"}
  - {name: oldLabels, expression: "variables.old.metadata.?labels.orValue({})"}
  - {name: newNotes, expression: "variables.new.metadata.?annotations.orValue({})"}
  - {name: oldNotes, expression: "variables.old.metadata.?annotations.orValue({})"}
  - {name: newOwners, expression: "variables.new.metadata.?ownerReferences.orValue([])"}
  - {name: oldOwners, expression: "variables.old.metadata.?ownerReferences.orValue([])"}
  - {name: addedOwners, expression: "variables.newOwners.filter(o, !(o in variables.oldOwners))"}
  - {name: removedOwners, expression: "variables.oldOwners.filter(o, !(o in variables.newOwners))"}
  - {name: newPins, expression: "variables.new.?pins.orValue({})"}
  - {name: oldPins, expression: "request.operation == 'CREATE' ? {} : variables.old.?pins.orValue({})"}
  # The admission plugin PodTolerationRestriction adds this toleration to any update.
  - name: samePodSpec
    expression: >-
      variables.changedSpec.all(k, k == 'tolerations' && variables.new.spec.tolerations.all(t,
        t in variables.old.spec.?tolerations.orValue([])
        || (t.key == 'node.kubernetes.io/memory-pressure' && t.effect == 'NoSchedule')))
  - name: changedNotes
    expression: >-
      variables.newNotes.filter(k, !(k in variables.oldNotes) || variables.oldNotes[k] != variables.newNotes[k])
      + variables.oldNotes.filter(k, !(k in variables.newNotes))
  - name: inReplicaSet
    expression: variables.oldOwners.exists(o, o.kind == 'ReplicaSet' && o.?controller.orValue(false))
  # An Argo Rollout's pods have a hash label of their own. One update may change only one of the two.
  - name: inRollout
    expression: >-
      ('rollouts-pod-template-hash' in variables.oldLabels) != ('rollouts-pod-template-hash' in variables.newLabels)
  - {name: hash, expression: "variables.inRollout ? 'rollouts-pod-template-hash' : 'pod-template-hash'"}
  - {name: parent, expression: "variables.inRollout ? 'Rollout' : 'Deployment'"}
  - name: detaches
    expression: >-
      variables.hash in variables.oldLabels && !(variables.hash in variables.newLabels)
      && 'rebalancer/detached' in variables.newNotes && 'rebalancer/expires' in variables.newNotes
      && variables.newNotes['rebalancer/detached'] == variables.oldLabels[variables.hash]
      && size(variables.removedOwners) == 0 && size(variables.addedOwners) <= 1
      && variables.addedOwners.all(o, o.kind == variables.parent
        && !o.?controller.orValue(false) && !o.?blockOwnerDeletion.orValue(false))
      && variables.inReplicaSet
  - name: putsBack
    expression: >-
      'rebalancer/detached' in variables.oldNotes && variables.hash in variables.newLabels
      && variables.newLabels[variables.hash] == variables.oldNotes['rebalancer/detached']
      && !('rebalancer/detached' in variables.newNotes) && !('rebalancer/expires' in variables.newNotes)
      && size(variables.addedOwners) == 0
      && variables.removedOwners.all(o, o.kind == variables.parent && !o.?controller.orValue(false))
  # To undo a surge, the new pod gets this one cost. If it stays after all, it gets its own back.
  # A detached pod that has lost the reference to its parent may be given it again.
  - name: namesParent
    expression: >-
      variables.changedMetadata.all(k, k == 'ownerReferences') && 'rebalancer/detached' in variables.oldNotes
      && size(variables.oldOwners) == 0 && size(variables.newOwners) == 1
      && variables.newOwners.all(o, o.kind in ['Deployment', 'Rollout']
        && !o.?controller.orValue(false) && !o.?blockOwnerDeletion.orValue(false))
  - {name: cost, expression: "'controller.kubernetes.io/pod-deletion-cost'"}
  - name: changesCost
    expression: >-
      variables.changedMetadata.all(k, k == 'annotations') && variables.changedNotes.all(k, k == variables.cost)
      && (variables.oldNotes[?variables.cost].orValue('') == '-2147483641'
        || (variables.newNotes[?variables.cost].orValue('') == '-2147483641' && variables.inReplicaSet))
validations:
  - message: on a node, the rebalancer may change only its own PreferNoSchedule taint
    reason: Forbidden
    expression: >-
      variables.resource != 'nodes' || (size(variables.changedMetadata) == 0
      && variables.changedSpec.all(k, k == 'taints')
      && variables.newTaints.filter(t, t.key != 'rebalancer/avoid' || t.effect != 'PreferNoSchedule')
      == variables.oldTaints.filter(t, t.key != 'rebalancer/avoid' || t.effect != 'PreferNoSchedule'))
  - message: the rebalancer may only detach a pod from its ReplicaSet, put it back, or mark its replacement to go
    reason: Forbidden
    expression: >-
      variables.resource != 'pods' || (variables.samePodSpec && (variables.changesCost || (
      variables.changedMetadata.all(k, k in ['labels', 'annotations', 'ownerReferences'])
      && variables.newLabels.all(k, k == variables.hash
        || (k in variables.oldLabels && variables.oldLabels[k] == variables.newLabels[k]))
      && variables.oldLabels.all(k, k == variables.hash || k in variables.newLabels)
      && variables.changedNotes.all(k, k in ['rebalancer/detached', 'rebalancer/expires'])
      && (variables.detaches || variables.putsBack || variables.namesParent))))
  - message: the rebalancer may only nominate a node for a pod that has none
    reason: Forbidden
    expression: >-
      variables.resource != 'pods/status' || (size(variables.changedMetadata) == 0
      && variables.changedStatus.all(k, k == 'nominatedNodeName')
      && !has(variables.old.spec.nodeName) && !has(variables.old.status.nominatedNodeName))
  # The latest time in managedFields is the API server's own, of this request.
  - message: the rebalancer may set only pins that end within 15 s
    reason: Forbidden
    expression: >-
      variables.resource != 'pinsets' || ((request.operation == 'CREATE' || size(variables.changedMetadata) == 0)
      && variables.newPins.all(k, (k in variables.oldPins && variables.oldPins[k] == variables.newPins[k])
        || variables.new.metadata.managedFields.exists(m,
          timestamp(variables.newPins[k].until) - timestamp(m.time) <= duration('15s'))))
  - message: the rebalancer may touch only its own temporary PodDisruptionBudgets
    reason: Forbidden
    expression: >-
      variables.resource != 'poddisruptionbudgets' || (
      (request.operation == 'CREATE' || variables.oldLabels[?'rebalancer/temporary'].orValue('') == 'true')
      && (request.operation == 'DELETE' || (variables.newLabels[?'rebalancer/temporary'].orValue('') == 'true'
        && 'rebalancer/expires' in variables.newNotes
        && has(variables.new.spec.maxUnavailable) && string(variables.new.spec.maxUnavailable) == '1'
        && has(variables.new.spec.selector) && size(variables.new.spec.selector) > 0)))
  - message: the rebalancer may create only its own ConfigMap and Lease
    reason: Forbidden
    expression: >-
      (variables.resource != 'configmaps' || variables.new.metadata.name in ['rebalancer-history', 'rebalancer-memory'])
      && (variables.resource != 'leases' || variables.new.metadata.name == 'rebalancer')
