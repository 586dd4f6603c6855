apiVersion: v2
name: rebalancer
description: Moves Kubernetes pods to where they belong, without downtime
type: application
version: 0.1.0
appVersion: 0.1.0
keywords: [scheduling, descheduler, autoscaling]
