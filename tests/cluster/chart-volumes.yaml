# The emptyDirs of upstream Helm charts, as `helm template` rendered them in 2026, with the default
# values but for those under `values`. The labels are model-labelled.
#
#   data     It may hold the only copy of something.
#   scratch  A new pod makes or fetches it again.
#   doubt    It is scratch too, but the pod's spec does not show that, so the pod stays.
#
# A container is its name, its image and its mounts, each as PATH, PATH#SUBPATH or either with :ro.
- chart: bitnami/nginx
  workload: nginx
  emptyDirs: {empty-dir: scratch}
  containers:
    - [nginx, docker.io/bitnami/nginx, {empty-dir: /tmp#tmp-dir /opt/bitnami/nginx/conf#app-conf-dir /opt/bitnami/nginx/logs#app-logs-dir /opt/bitnami/nginx/tmp#app-tmp-dir}]
  init:
    - [preserve-logs-symlinks, docker.io/bitnami/nginx, {empty-dir: /emptydir}]
- chart: bitnami/keycloak
  workload: postgresql
  emptyDirs: {empty-dir: scratch, dshm: scratch}
  inMemory: [dshm]
  claims: [data]
  containers:
    - [postgresql, docker.io/bitnami/postgresql, {empty-dir: /tmp#tmp-dir /opt/bitnami/postgresql/conf#app-conf-dir /opt/bitnami/postgresql/tmp#app-tmp-dir, dshm: /dev/shm, data: /bitnami/postgresql}]
- chart: bitnami/keycloak
  workload: keycloak
  emptyDirs: {empty-dir: scratch}
  containers:
    - [keycloak, docker.io/bitnami/keycloak, {empty-dir: /tmp#tmp-dir /bitnami/keycloak#app-volume-dir /opt/bitnami/keycloak/conf#app-conf-dir /opt/bitnami/keycloak/lib/quarkus#app-quarkus-dir /opt/bitnami/keycloak/data#app-data-dir /opt/bitnami/keycloak/providers#app-providers-dir /opt/bitnami/keycloak/themes#app-themes-dir}]
  init:
    - [prepare-write-dirs, docker.io/bitnami/keycloak, {empty-dir: /emptydir}]
- chart: bitnami/external-dns
  workload: external-dns
  emptyDirs: {empty-dir: scratch}
  containers:
    - [external-dns, docker.io/bitnami/external-dns, {empty-dir: /tmp#tmp-dir}]
- chart: bitnami/postgresql
  workload: postgresql
  values: persistence.enabled=false primary.persistence.enabled=false
  emptyDirs: {empty-dir: scratch, dshm: scratch, data: data}
  inMemory: [dshm]
  containers:
    - [postgresql, docker.io/bitnami/postgresql, {empty-dir: /tmp#tmp-dir /opt/bitnami/postgresql/conf#app-conf-dir /opt/bitnami/postgresql/tmp#app-tmp-dir, dshm: /dev/shm, data: /bitnami/postgresql}]
- chart: bitnami/mongodb
  workload: mongodb
  emptyDirs: {empty-dir: scratch}
  claims: [datadir]
  containers:
    - [mongodb, docker.io/bitnami/mongodb, {empty-dir: /tmp#tmp-dir /opt/bitnami/mongodb/conf#app-conf-dir /opt/bitnami/mongodb/tmp#app-tmp-dir /opt/bitnami/mongodb/logs#app-logs-dir /.mongodb#mongosh-home, datadir: /bitnami/mongodb}]
  init:
    - [log-dir, docker.io/bitnami/mongodb, {empty-dir: /opt/bitnami/mongodb/logs#app-logs-dir}]
- chart: bitnami/mongodb
  workload: mongodb
  values: persistence.enabled=false primary.persistence.enabled=false
  emptyDirs: {empty-dir: scratch, datadir: data}
  containers:
    - [mongodb, docker.io/bitnami/mongodb, {empty-dir: /tmp#tmp-dir /opt/bitnami/mongodb/conf#app-conf-dir /opt/bitnami/mongodb/tmp#app-tmp-dir /opt/bitnami/mongodb/logs#app-logs-dir /.mongodb#mongosh-home, datadir: /bitnami/mongodb}]
  init:
    - [log-dir, docker.io/bitnami/mongodb, {empty-dir: /opt/bitnami/mongodb/logs#app-logs-dir}]
- chart: bitnami/rabbitmq
  workload: rabbitmq
  emptyDirs: {empty-dir: scratch}
  claims: [data]
  containers:
    - [rabbitmq, docker.io/bitnami/rabbitmq, {empty-dir: /tmp#tmp-dir /opt/bitnami/rabbitmq/etc/rabbitmq#app-conf-dir /opt/bitnami/rabbitmq/var/lib/rabbitmq#app-tmp-dir /opt/bitnami/rabbitmq/.rabbitmq/#app-erlang-cookie /opt/bitnami/rabbitmq/var/log/rabbitmq#app-logs-dir /opt/bitnami/rabbitmq/plugins#app-plugins-dir, data: /opt/bitnami/rabbitmq/.rabbitmq/mnesia}]
  init:
    - [prepare-plugins-dir, docker.io/bitnami/rabbitmq, {empty-dir: /emptydir}]
- chart: bitnami/rabbitmq
  workload: rabbitmq
  values: persistence.enabled=false primary.persistence.enabled=false
  emptyDirs: {empty-dir: scratch, data: data}
  containers:
    - [rabbitmq, docker.io/bitnami/rabbitmq, {empty-dir: /tmp#tmp-dir /opt/bitnami/rabbitmq/etc/rabbitmq#app-conf-dir /opt/bitnami/rabbitmq/var/lib/rabbitmq#app-tmp-dir /opt/bitnami/rabbitmq/.rabbitmq/#app-erlang-cookie /opt/bitnami/rabbitmq/var/log/rabbitmq#app-logs-dir /opt/bitnami/rabbitmq/plugins#app-plugins-dir, data: /opt/bitnami/rabbitmq/.rabbitmq/mnesia}]
  init:
    - [prepare-plugins-dir, docker.io/bitnami/rabbitmq, {empty-dir: /emptydir}]
- chart: bitnami/minio
  workload: minio
  emptyDirs: {empty-dir: scratch}
  claims: [data]
  containers:
    - [minio, docker.io/bitnami/minio, {empty-dir: /tmp#tmp-dir /opt/bitnami/minio/tmp#app-tmp-dir /.mc#app-mc-dir, data: /bitnami/minio/data}]
- chart: bitnami/minio
  workload: minio-console
  emptyDirs: {empty-dir: scratch}
  containers:
    - [console, docker.io/bitnami/minio-object-browser, {empty-dir: /tmp#tmp-dir /.console#app-console-dir}]
- chart: bitnami/minio
  workload: minio
  values: persistence.enabled=false primary.persistence.enabled=false
  emptyDirs: {empty-dir: scratch, data: data}
  containers:
    - [minio, docker.io/bitnami/minio, {empty-dir: /tmp#tmp-dir /opt/bitnami/minio/tmp#app-tmp-dir /.mc#app-mc-dir, data: /bitnami/minio/data}]
- chart: bitnami/redis
  workload: redis-master
  values: architecture=standalone
  emptyDirs: {empty-dir: scratch}
  claims: [redis-data]
  containers:
    - [redis, docker.io/bitnami/redis, {redis-data: /data, empty-dir: /opt/bitnami/redis/etc/#app-conf-dir /tmp#tmp-dir}]
- chart: bitnami/redis
  workload: redis-master
  values: architecture=standalone master.persistence.enabled=false
  emptyDirs: {empty-dir: scratch, redis-data: data}
  containers:
    - [redis, docker.io/bitnami/redis, {redis-data: /data, empty-dir: /opt/bitnami/redis/etc/#app-conf-dir /tmp#tmp-dir}]
- chart: bitnami/kafka
  workload: kafka-controller
  emptyDirs: {kafka-secret-config: scratch, kafka-config: scratch, tmp: scratch, init-shared: scratch, logs: scratch}
  claims: [data]
  containers:
    - [kafka, docker.io/bitnami/kafka, {data: /bitnami/kafka, logs: /opt/bitnami/kafka/logs, kafka-config: /opt/bitnami/kafka/config/server.properties#server.properties, tmp: /tmp, init-shared: /shared}]
  init:
    - [prepare-config, docker.io/bitnami/kafka, {data: /bitnami/kafka, kafka-config: /config, kafka-secret-config: /secret-config, tmp: /tmp, init-shared: /shared}]
- chart: bitnami/kafka
  workload: kafka-controller
  values: controller.persistence.enabled=false
  emptyDirs: {kafka-secret-config: scratch, kafka-config: scratch, tmp: scratch, init-shared: scratch, data: data, logs: scratch}
  containers:
    - [kafka, docker.io/bitnami/kafka, {data: /bitnami/kafka, logs: /opt/bitnami/kafka/logs, kafka-config: /opt/bitnami/kafka/config/server.properties#server.properties, tmp: /tmp, init-shared: /shared}]
  init:
    - [prepare-config, docker.io/bitnami/kafka, {data: /bitnami/kafka, kafka-config: /config, kafka-secret-config: /secret-config, tmp: /tmp, init-shared: /shared}]
- chart: bitnami/elasticsearch
  workload: elasticsearch-coordinating
  emptyDirs: {empty-dir: scratch, data: doubt}
  containers:
    - [elasticsearch, docker.io/bitnami/elasticsearch, {empty-dir: /tmp#tmp-dir /opt/bitnami/elasticsearch/config#app-conf-dir /opt/bitnami/elasticsearch/tmp#app-tmp-dir /opt/bitnami/elasticsearch/logs#app-logs-dir /opt/bitnami/elasticsearch/plugins#app-plugins-dir /bitnami/elasticsearch#app-volume-dir, data: /bitnami/elasticsearch/data}]
  init:
    - [copy-default-plugins, docker.io/bitnami/elasticsearch, {empty-dir: /tmp#tmp-dir /plugins#app-plugins-dir}]
- chart: bitnami/elasticsearch
  workload: elasticsearch-data
  emptyDirs: {empty-dir: scratch}
  claims: [data]
  containers:
    - [elasticsearch, docker.io/bitnami/elasticsearch, {empty-dir: /tmp#tmp-dir /opt/bitnami/elasticsearch/config#app-conf-dir /opt/bitnami/elasticsearch/tmp#app-tmp-dir /opt/bitnami/elasticsearch/logs#app-logs-dir /opt/bitnami/elasticsearch/plugins#app-plugins-dir /bitnami/elasticsearch#app-volume-dirs, data: /bitnami/elasticsearch/data}]
  init:
    - [copy-default-plugins, docker.io/bitnami/elasticsearch, {empty-dir: /tmp#tmp-dir /plugins#app-plugins-dir}]
- chart: bitnami/elasticsearch
  workload: elasticsearch-master
  emptyDirs: {empty-dir: scratch}
  claims: [data]
  containers:
    - [elasticsearch, docker.io/bitnami/elasticsearch, {empty-dir: /tmp#tmp-dir /opt/bitnami/elasticsearch/config#app-conf-dir /opt/bitnami/elasticsearch/tmp#app-tmp-dir /opt/bitnami/elasticsearch/logs#app-logs-dir /opt/bitnami/elasticsearch/plugins#app-plugins-dir /bitnami/elasticsearch#app-volume-dir, data: /bitnami/elasticsearch/data}]
  init:
    - [copy-default-plugins, docker.io/bitnami/elasticsearch, {empty-dir: /tmp#tmp-dir /plugins#app-plugins-dir}]
- chart: bitnami/elasticsearch
  workload: elasticsearch-data
  values: data.persistence.enabled=false
  emptyDirs: {empty-dir: scratch, data: data}
  containers:
    - [elasticsearch, docker.io/bitnami/elasticsearch, {empty-dir: /tmp#tmp-dir /opt/bitnami/elasticsearch/config#app-conf-dir /opt/bitnami/elasticsearch/tmp#app-tmp-dir /opt/bitnami/elasticsearch/logs#app-logs-dir /opt/bitnami/elasticsearch/plugins#app-plugins-dir /bitnami/elasticsearch#app-volume-dirs, data: /bitnami/elasticsearch/data}]
  init:
    - [copy-default-plugins, docker.io/bitnami/elasticsearch, {empty-dir: /tmp#tmp-dir /plugins#app-plugins-dir}]
- chart: argo/argo-cd
  workload: argocd-applicationset-controller
  emptyDirs: {gpg-keyring: scratch, tmp: scratch}
  containers:
    - [applicationset-controller, quay.io/argoproj/argocd, {gpg-keyring: /app/config/gpg/keys, tmp: /tmp}]
- chart: argo/argo-cd
  workload: argocd-repo-server
  emptyDirs: {helm-working-dir: scratch, plugins: scratch, var-files: scratch, tmp: scratch, gpg-keyring: scratch}
  containers:
    - [repo-server, quay.io/argoproj/argocd, {gpg-keyring: /app/config/gpg/keys, helm-working-dir: /helm-working-dir, plugins: /home/argocd/cmp-server/plugins, tmp: /tmp}]
  init:
    - [copyutil, quay.io/argoproj/argocd, {var-files: /var/run/argocd}]
- chart: argo/argo-cd
  workload: argocd-server
  emptyDirs: {plugins-home: scratch, tmp: scratch}
  containers:
    - [server, quay.io/argoproj/argocd, {plugins-home: /home/argocd, tmp: /tmp}]
- chart: argo/argo-cd
  workload: argocd-dex-server
  emptyDirs: {static-files: scratch, dexconfig: scratch}
  containers:
    - [dex-server, ghcr.io/dexidp/dex, {static-files: /shared, dexconfig: /tmp}]
  init:
    - [copyutil, quay.io/argoproj/argocd, {static-files: /shared, dexconfig: /tmp}]
- chart: argo/argo-cd
  workload: argocd-application-controller
  emptyDirs: {argocd-home: scratch, argocd-application-controller-tmp: scratch}
  containers:
    - [application-controller, quay.io/argoproj/argocd, {argocd-home: /home/argocd, argocd-application-controller-tmp: /tmp}]
- chart: argo/argo-rollouts
  workload: argo-rollouts
  emptyDirs: {plugin-bin: scratch, tmp: scratch}
  containers:
    - [argo-rollouts, quay.io/argoproj/argo-rollouts, {plugin-bin: /home/argo-rollouts/plugin-bin, tmp: /tmp}]
- chart: fluxcd/flux2
  workload: helm-controller
  emptyDirs: {temp: scratch}
  containers:
    - [manager, ghcr.io/fluxcd/helm-controller, {temp: /tmp}]
- chart: fluxcd/flux2
  workload: image-automation-controller
  emptyDirs: {temp: scratch}
  containers:
    - [manager, ghcr.io/fluxcd/image-automation-controller, {temp: /tmp}]
- chart: fluxcd/flux2
  workload: image-reflector-controller
  emptyDirs: {temp: scratch, data: scratch}
  containers:
    - [manager, ghcr.io/fluxcd/image-reflector-controller, {temp: /tmp, data: /data}]
- chart: fluxcd/flux2
  workload: kustomize-controller
  emptyDirs: {temp: scratch}
  containers:
    - [manager, ghcr.io/fluxcd/kustomize-controller, {temp: /tmp}]
- chart: fluxcd/flux2
  workload: notification-controller
  emptyDirs: {temp: scratch}
  containers:
    - [manager, ghcr.io/fluxcd/notification-controller, {temp: /tmp}]
- chart: fluxcd/flux2
  workload: source-controller
  emptyDirs: {data: scratch, tmp: scratch}
  containers:
    - [manager, ghcr.io/fluxcd/source-controller, {data: /data, tmp: /tmp}]
- chart: istio/istiod
  workload: istiod
  emptyDirs: {local-certs: scratch}
  inMemory: [local-certs]
  containers:
    - [discovery, registry.istio.io/testing/pilot, {local-certs: /var/run/secrets/istio-dns}]
- chart: istio/istio-ingress
  workload: istio-ingressgateway
  emptyDirs: {workload-socket: scratch, credential-socket: scratch, workload-certs: scratch, istio-envoy: scratch, istio-data: scratch}
  containers:
    - [istio-proxy, registry.istio.io/testing/proxyv2, {workload-socket: /var/run/secrets/workload-spiffe-uds, credential-socket: /var/run/secrets/credential-uds, workload-certs: /var/run/secrets/workload-spiffe-credentials, istio-envoy: /etc/istio/proxy, istio-data: /var/lib/istio/data}]
- chart: prometheus/prometheus
  workload: prometheus-pushgateway
  values: server.persistentVolume.enabled=false alertmanager.persistence.enabled=false
  emptyDirs: {storage-volume: data}
  containers:
    - [pushgateway, quay.io/prometheus/pushgateway, {storage-volume: /data}]
- chart: prometheus/prometheus
  workload: prometheus-server
  values: server.persistentVolume.enabled=false alertmanager.persistence.enabled=false
  emptyDirs: {storage-volume: data}
  containers:
    - [prometheus-server, quay.io/prometheus/prometheus, {storage-volume: /data}]
- chart: prometheus/prometheus
  workload: alertmanager
  values: server.persistentVolume.enabled=false alertmanager.persistence.enabled=false
  emptyDirs: {storage: data}
  containers:
    - [alertmanager, quay.io/prometheus/alertmanager, {storage: /alertmanager}]
- chart: prometheus/prometheus-adapter
  workload: prometheus-adapter
  emptyDirs: {tmp: scratch}
  containers:
    - [prometheus-adapter, registry.k8s.io/prometheus-adapter/prometheus-adapter, {tmp: /tmp}]
- chart: grafana/grafana
  workload: grafana
  values: sidecar.dashboards.enabled=true sidecar.datasources.enabled=true
  emptyDirs: {storage: data, search: scratch, sc-dashboard-volume: scratch, sc-datasources-volume: scratch}
  containers:
    - [grafana-sc-dashboard, quay.io/kiwigrid/k8s-sidecar, {sc-dashboard-volume: /tmp/dashboards}]
    - [grafana-sc-datasources, quay.io/kiwigrid/k8s-sidecar, {sc-datasources-volume: /etc/grafana/provisioning/datasources}]
    - [grafana, docker.io/grafana/grafana, {storage: /var/lib/grafana, search: /var/lib/grafana-search, sc-dashboard-volume: /tmp/dashboards, sc-datasources-volume: /etc/grafana/provisioning/datasources}]
- chart: grafana/grafana
  workload: grafana
  values: persistence.enabled=true
  emptyDirs: {search: scratch}
  claims: [storage]
  containers:
    - [grafana, docker.io/grafana/grafana, {storage: /var/lib/grafana, search: /var/lib/grafana-search}]
  init:
    - [init-chown-data, docker.io/library/busybox, {storage: /var/lib/grafana}]
- chart: traefik/traefik
  workload: traefik
  emptyDirs: {data: data, tmp: scratch}
  containers:
    - [r-traefik, docker.io/traefik, {data: /data, tmp: /tmp}]
- chart: kubernetes/metrics-server
  workload: metrics-server
  emptyDirs: {tmp: scratch}
  containers:
    - [metrics-server, registry.k8s.io/metrics-server/metrics-server, {tmp: /tmp}]
- chart: aws/aws-ebs-csi-driver
  workload: ebs-csi-controller
  emptyDirs: {socket-dir: scratch}
  containers:
    - [ebs-plugin, public.ecr.aws/ebs-csi-driver/aws-ebs-csi-driver, {socket-dir: /var/lib/csi/sockets/pluginproxy/}]
    - [csi-provisioner, public.ecr.aws/csi-components/csi-provisioner, {socket-dir: /var/lib/csi/sockets/pluginproxy/}]
    - [csi-attacher, public.ecr.aws/csi-components/csi-attacher, {socket-dir: /var/lib/csi/sockets/pluginproxy/}]
    - [csi-resizer, public.ecr.aws/csi-components/csi-resizer, {socket-dir: /var/lib/csi/sockets/pluginproxy/}]
    - [liveness-probe, public.ecr.aws/csi-components/livenessprobe, {socket-dir: /csi}]
- chart: hashicorp/vault
  workload: vault
  emptyDirs: {home: scratch}
  claims: [data]
  containers:
    - [vault, hashicorp/vault, {data: /vault/data, home: /home/vault}]
- chart: jenkins/jenkins
  workload: jenkins
  emptyDirs: {plugins: scratch, plugin-dir: scratch, jenkins-cache: scratch, sc-config-volume: scratch, tmp-volume: scratch}
  claims: [jenkins-home]
  containers:
    - [jenkins, docker.io/jenkins/jenkins, {jenkins-home: /var/jenkins_home, plugin-dir: /usr/share/jenkins/ref/plugins/, sc-config-volume: /var/jenkins_home/casc_configs, jenkins-cache: /var/jenkins_cache, tmp-volume: /tmp}]
    - [config-reload, docker.io/kiwigrid/k8s-sidecar, {sc-config-volume: /var/jenkins_home/casc_configs, jenkins-home: /var/jenkins_home, tmp-volume: /tmp}]
  init:
    - [config-reload-init, docker.io/kiwigrid/k8s-sidecar, {sc-config-volume: /var/jenkins_home/casc_configs, jenkins-home: /var/jenkins_home, tmp-volume: /tmp}]
    - [init, docker.io/jenkins/jenkins, {jenkins-home: /var/jenkins_home, plugins: /usr/share/jenkins/ref/plugins, plugin-dir: /var/jenkins_plugins, tmp-volume: /tmp}]
- chart: jenkins/jenkins
  workload: jenkins
  values: persistence.enabled=false
  emptyDirs: {plugins: scratch, plugin-dir: scratch, jenkins-cache: scratch, jenkins-home: data, sc-config-volume: scratch, tmp-volume: scratch}
  containers:
    - [jenkins, docker.io/jenkins/jenkins, {jenkins-home: /var/jenkins_home, plugin-dir: /usr/share/jenkins/ref/plugins/, sc-config-volume: /var/jenkins_home/casc_configs, jenkins-cache: /var/jenkins_cache, tmp-volume: /tmp}]
    - [config-reload, docker.io/kiwigrid/k8s-sidecar, {sc-config-volume: /var/jenkins_home/casc_configs, jenkins-home: /var/jenkins_home, tmp-volume: /tmp}]
  init:
    - [config-reload-init, docker.io/kiwigrid/k8s-sidecar, {sc-config-volume: /var/jenkins_home/casc_configs, jenkins-home: /var/jenkins_home, tmp-volume: /tmp}]
    - [init, docker.io/jenkins/jenkins, {jenkins-home: /var/jenkins_home, plugins: /usr/share/jenkins/ref/plugins, plugin-dir: /var/jenkins_plugins, tmp-volume: /tmp}]
- chart: harbor/harbor
  workload: harbor-core
  values: persistence.enabled=false
  emptyDirs: {psc: scratch}
  containers:
    - [core, docker.io/goharbor/harbor-core, {psc: /etc/core/token}]
- chart: harbor/harbor
  workload: harbor-jobservice
  values: persistence.enabled=false
  emptyDirs: {job-logs: data}
  containers:
    - [jobservice, docker.io/goharbor/harbor-jobservice, {job-logs: /var/log/jobs}]
- chart: harbor/harbor
  workload: harbor-registry
  values: persistence.enabled=false
  emptyDirs: {registry-data: data}
  containers:
    - [registry, docker.io/goharbor/registry-photon, {registry-data: /storage}]
    - [registryctl, docker.io/goharbor/harbor-registryctl, {registry-data: /storage}]
- chart: harbor/harbor
  workload: harbor-database
  values: persistence.enabled=false
  emptyDirs: {shm-volume: scratch, database-data: data}
  inMemory: [shm-volume]
  containers:
    - [database, docker.io/goharbor/harbor-db, {database-data: /var/lib/postgresql/data, shm-volume: /dev/shm}]
  init:
    - [data-permissions-ensurer, docker.io/goharbor/harbor-db, {database-data: /var/lib/postgresql/data}]
- chart: harbor/harbor
  workload: harbor-redis
  values: persistence.enabled=false
  emptyDirs: {data: data}
  containers:
    - [redis, docker.io/goharbor/valkey-photon, {data: /var/lib/redis}]
- chart: harbor/harbor
  workload: harbor-trivy
  values: persistence.enabled=false
  emptyDirs: {data: scratch}
  containers:
    - [trivy, docker.io/goharbor/trivy-adapter-photon, {data: /home/scanner/.cache}]
- chart: vmware-tanzu/velero
  workload: velero
  values: configuration.backupStorageLocation=null configuration.volumeSnapshotLocation=null
  emptyDirs: {plugins: scratch, scratch: scratch}
  containers:
    - [velero, docker.io/velero/velero, {plugins: /plugins, scratch: /scratch}]
- chart: kyverno/kyverno
  workload: kyverno-admission-controller
  emptyDirs: {sigstore: scratch}
  containers:
    - [kyverno, reg.kyverno.io/kyverno/kyverno, {sigstore: /.sigstore}]
- chart: kyverno/kyverno
  workload: kyverno-reports-controller
  emptyDirs: {sigstore: scratch}
  containers:
    - [controller, reg.kyverno.io/kyverno/reports-controller, {sigstore: /.sigstore}]
- chart: linkerd/linkerd-control-plane
  workload: linkerd-destination
  values: identityTrustAnchorsPEM=x identity.issuer.scheme=kubernetes.io/tls
  emptyDirs: {linkerd-proxy-init-xtables-lock: scratch, linkerd-identity-end-entity: scratch}
  inMemory: [linkerd-identity-end-entity]
  init:
    - [linkerd-init, cr.l5d.io/linkerd/proxy, {linkerd-proxy-init-xtables-lock: /run}]
  sidecars:
    - [linkerd-proxy, cr.l5d.io/linkerd/proxy, {linkerd-identity-end-entity: /var/run/linkerd/identity/end-entity}]
- chart: linkerd/linkerd-control-plane
  workload: linkerd-identity
  values: identityTrustAnchorsPEM=x identity.issuer.scheme=kubernetes.io/tls
  emptyDirs: {linkerd-proxy-init-xtables-lock: scratch, linkerd-identity-end-entity: scratch}
  inMemory: [linkerd-identity-end-entity]
  containers:
    - [linkerd-proxy, cr.l5d.io/linkerd/proxy, {linkerd-identity-end-entity: /var/run/linkerd/identity/end-entity}]
  init:
    - [linkerd-init, cr.l5d.io/linkerd/proxy, {linkerd-proxy-init-xtables-lock: /run}]
- chart: airflow-helm/airflow
  workload: db-migrations
  emptyDirs: {logs-data: doubt}
  containers:
    - [db-migrations, apache/airflow, {logs-data: /opt/airflow/logs}]
  init:
    - [check-db, apache/airflow, {logs-data: /opt/airflow/logs}]
- chart: airflow-helm/airflow
  workload: flower
  emptyDirs: {logs-data: doubt}
  containers:
    - [airflow-flower, apache/airflow, {logs-data: /opt/airflow/logs}]
  init:
    - [check-db, apache/airflow, {logs-data: /opt/airflow/logs}]
    - [wait-for-db-migrations, apache/airflow, {logs-data: /opt/airflow/logs}]
- chart: airflow-helm/airflow
  workload: scheduler
  emptyDirs: {logs-data: data}
  containers:
    - [airflow-scheduler, apache/airflow, {logs-data: /opt/airflow/logs}]
    - [log-cleanup, apache/airflow, {logs-data: /opt/airflow/logs}]
  init:
    - [check-db, apache/airflow, {logs-data: /opt/airflow/logs}]
    - [wait-for-db-migrations, apache/airflow, {logs-data: /opt/airflow/logs}]
- chart: airflow-helm/airflow
  workload: sync-users
  emptyDirs: {logs-data: doubt}
  containers:
    - [sync-airflow-users, apache/airflow, {logs-data: /opt/airflow/logs}]
  init:
    - [check-db, apache/airflow, {logs-data: /opt/airflow/logs}]
    - [wait-for-db-migrations, apache/airflow, {logs-data: /opt/airflow/logs}]
- chart: airflow-helm/airflow
  workload: triggerer
  emptyDirs: {logs-data: data}
  containers:
    - [airflow-triggerer, apache/airflow, {logs-data: /opt/airflow/logs}]
  init:
    - [check-db, apache/airflow, {logs-data: /opt/airflow/logs}]
    - [wait-for-db-migrations, apache/airflow, {logs-data: /opt/airflow/logs}]
- chart: airflow-helm/airflow
  workload: web
  emptyDirs: {logs-data: doubt}
  containers:
    - [airflow-web, apache/airflow, {logs-data: /opt/airflow/logs}]
  init:
    - [check-db, apache/airflow, {logs-data: /opt/airflow/logs}]
    - [wait-for-db-migrations, apache/airflow, {logs-data: /opt/airflow/logs}]
- chart: airflow-helm/airflow
  workload: worker
  emptyDirs: {logs-data: data}
  containers:
    - [airflow-worker, apache/airflow, {logs-data: /opt/airflow/logs}]
    - [log-cleanup, apache/airflow, {logs-data: /opt/airflow/logs}]
  init:
    - [check-db, apache/airflow, {logs-data: /opt/airflow/logs}]
    - [wait-for-db-migrations, apache/airflow, {logs-data: /opt/airflow/logs}]
- chart: bitnami/mysql
  workload: mysql
  values: persistence.enabled=false primary.persistence.enabled=false keeper.enabled=false
  emptyDirs: {empty-dir: scratch, data: data}
  containers:
    - [mysql, docker.io/bitnami/mysql, {data: /bitnami/mysql, empty-dir: /tmp#tmp-dir /opt/bitnami/mysql/conf#app-conf-dir /opt/bitnami/mysql/tmp#app-tmp-dir /opt/bitnami/mysql/logs#app-logs-dir}]
  init:
    - [preserve-logs-symlinks, docker.io/bitnami/mysql, {empty-dir: /emptydir}]
- chart: bitnami/mariadb
  workload: mariadb
  values: persistence.enabled=false primary.persistence.enabled=false keeper.enabled=false
  emptyDirs: {empty-dir: scratch, data: data}
  containers:
    - [mariadb, docker.io/bitnami/mariadb, {data: /bitnami/mariadb, empty-dir: /tmp#tmp-dir /opt/bitnami/mariadb/conf#app-conf-dir /opt/bitnami/mariadb/tmp#app-tmp-dir /opt/bitnami/mariadb/logs#app-logs-dir}]
  init:
    - [preserve-logs-symlinks, docker.io/bitnami/mariadb, {empty-dir: /emptydir}]
- chart: bitnami/etcd
  workload: etcd
  values: persistence.enabled=false primary.persistence.enabled=false keeper.enabled=false
  emptyDirs: {empty-dir: scratch, data: data}
  containers:
    - [etcd, docker.io/bitnami/etcd, {empty-dir: /opt/bitnami/etcd/conf/#app-conf-dir /tmp#tmp-dir, data: /bitnami/etcd}]
- chart: bitnami/zookeeper
  workload: zookeeper
  values: persistence.enabled=false primary.persistence.enabled=false keeper.enabled=false
  emptyDirs: {empty-dir: scratch, data: data}
  containers:
    - [zookeeper, docker.io/bitnami/zookeeper, {empty-dir: /tmp#tmp-dir /opt/bitnami/zookeeper/conf#app-conf-dir /opt/bitnami/zookeeper/logs#app-logs-dir, data: /bitnami/zookeeper}]
- chart: bitnami/cassandra
  workload: cassandra
  values: persistence.enabled=false primary.persistence.enabled=false keeper.enabled=false
  emptyDirs: {empty-dir: scratch, data: data}
  containers:
    - [cassandra, docker.io/bitnami/cassandra, {data: /bitnami/cassandra, empty-dir: /tmp#tmp-dir /opt/bitnami/cassandra/conf#app-conf-dir /opt/bitnami/cassandra/tmp#app-tmp-dir /opt/bitnami/cassandra/logs#app-logs-dir}]
- chart: bitnami/clickhouse
  workload: clickhouse-shard0
  values: persistence.enabled=false primary.persistence.enabled=false keeper.enabled=false
  emptyDirs: {empty-dir: scratch, data: data}
  containers:
    - [clickhouse, docker.io/bitnami/clickhouse, {data: /bitnami/clickhouse, empty-dir: /opt/bitnami/clickhouse/etc#app-conf-dir /opt/bitnami/clickhouse/logs#app-logs-dir /opt/bitnami/clickhouse/tmp#app-tmp-dir /tmp#tmp-dir}]
- chart: bitnami/influxdb
  workload: influxdb
  values: persistence.enabled=false primary.persistence.enabled=false keeper.enabled=false
  emptyDirs: {empty-dir: scratch}
  containers:
    - [influxdb, docker.io/bitnami/influxdb, {empty-dir: /tmp#tmp-dir}]
- chart: bitnami/wordpress
  workload: wordpress
  values: persistence.enabled=false primary.persistence.enabled=false keeper.enabled=false
  emptyDirs: {empty-dir: scratch, wordpress-data: data}
  containers:
    - [wordpress, docker.io/bitnami/wordpress, {empty-dir: /opt/bitnami/apache/conf#apache-conf-dir /opt/bitnami/apache/logs#apache-logs-dir /opt/bitnami/apache/var/run#apache-tmp-dir /opt/bitnami/php/etc#php-conf-dir /opt/bitnami/php/tmp#php-tmp-dir /opt/bitnami/php/var#php-var-dir /tmp#tmp-dir /opt/bitnami/wordpress#app-base-dir, wordpress-data: /bitnami/wordpress#wordpress}]
  init:
    - [prepare-base-dir, docker.io/bitnami/wordpress, {empty-dir: /emptydir}]
- chart: bitnami/wordpress
  workload: mariadb
  values: persistence.enabled=false primary.persistence.enabled=false keeper.enabled=false
  emptyDirs: {empty-dir: scratch}
  claims: [data]
  containers:
    - [mariadb, docker.io/bitnami/mariadb, {data: /bitnami/mariadb, empty-dir: /tmp#tmp-dir /opt/bitnami/mariadb/conf#app-conf-dir /opt/bitnami/mariadb/tmp#app-tmp-dir /opt/bitnami/mariadb/logs#app-logs-dir}]
  init:
    - [preserve-logs-symlinks, docker.io/bitnami/mariadb, {empty-dir: /emptydir}]
- chart: bitnami/ghost
  workload: mysql
  values: persistence.enabled=false primary.persistence.enabled=false keeper.enabled=false
  emptyDirs: {empty-dir: scratch}
  claims: [data]
  containers:
    - [mysql, docker.io/bitnami/mysql, {data: /bitnami/mysql, empty-dir: /tmp#tmp-dir /opt/bitnami/mysql/conf#app-conf-dir /opt/bitnami/mysql/tmp#app-tmp-dir /opt/bitnami/mysql/logs#app-logs-dir}]
  init:
    - [preserve-logs-symlinks, docker.io/bitnami/mysql, {empty-dir: /emptydir}]
- chart: bitnami/gitea
  workload: gitea
  values: persistence.enabled=false primary.persistence.enabled=false keeper.enabled=false
  emptyDirs: {empty-dir: scratch, gitea-data: data}
  containers:
    - [gitea, docker.io/bitnami/gitea, {gitea-data: /bitnami/gitea, empty-dir: /opt/bitnami/gitea#app-base-dir /tmp#tmp-dir}]
  init:
    - [prepare-base-dir, docker.io/bitnami/gitea, {empty-dir: /emptydir}]
- chart: bitnami/consul
  workload: consul
  values: persistence.enabled=false primary.persistence.enabled=false keeper.enabled=false
  emptyDirs: {empty-dir: data, data: scratch}
  containers:
    - [consul, docker.io/bitnami/consul, {empty-dir: /tmp#tmp-dir /opt/bitnami/consul/conf#app-conf-dir /opt/bitnami/consul/tmp#app-tmp-dir /opt/bitnami/consul/logs#app-logs-dir /bitnami/consul#app-data-dir}]
- chart: bitnami/nats
  workload: nats
  values: persistence.enabled=false primary.persistence.enabled=false keeper.enabled=false
  emptyDirs: {empty-dir: doubt}
  containers:
    - [nats, docker.io/bitnami/nats, {empty-dir: /tmp#tmp-dir}]
- chart: bitnami/solr
  workload: zookeeper
  values: persistence.enabled=false primary.persistence.enabled=false keeper.enabled=false
  emptyDirs: {empty-dir: scratch}
  claims: [data]
  containers:
    - [zookeeper, docker.io/bitnami/zookeeper, {empty-dir: /tmp#tmp-dir /opt/bitnami/zookeeper/conf#app-conf-dir /opt/bitnami/zookeeper/logs#app-logs-dir, data: /bitnami/zookeeper}]
- chart: bitnami/solr
  workload: solr
  values: persistence.enabled=false primary.persistence.enabled=false keeper.enabled=false
  emptyDirs: {empty-dir: scratch, data: data}
  containers:
    - [solr, docker.io/bitnami/solr, {empty-dir: /tmp#tmp-dir /opt/bitnami/solr/server#app-server-dir /opt/bitnami/solr/logs#app-logs-dir /opt/bitnami/solr/tmp#app-tmp-dir, data: /bitnami/solr}]
  init:
    - [prepare-server-dir, docker.io/bitnami/solr, {empty-dir: /emptydir}]
- chart: bitnami/memcached
  workload: memcached
  emptyDirs: {empty-dir: scratch}
  containers:
    - [memcached, docker.io/bitnami/memcached, {empty-dir: /opt/bitnami/memcached/conf#app-conf-dir /tmp#tmp-dir}]
- chart: bitnami/oauth2-proxy
  workload: oauth2-proxy
  emptyDirs: {empty-dir: scratch}
  containers:
    - [oauth2-proxy, docker.io/bitnami/oauth2-proxy, {empty-dir: /tmp#tmp-dir}]
- chart: bitnami/sealed-secrets
  workload: sealed-secrets
  emptyDirs: {empty-dir: scratch}
  containers:
    - [sealed-secrets, docker.io/bitnami/sealed-secrets-controller, {empty-dir: /tmp#tmp-dir}]
- chart: bitnami/fluentd
  workload: fluentd
  emptyDirs: {empty-dir: scratch, buffer: data}
  containers:
    - [fluentd, docker.io/bitnami/fluentd, {buffer: /opt/bitnami/fluentd/logs/buffers, empty-dir: /tmp#tmp-dir}]
  init:
    - [tmp-dir-permissions, docker.io/bitnami/fluentd, {empty-dir: /tmp#tmp-dir}]
- chart: bitnami/apache
  workload: apache
  emptyDirs: {empty-dir: scratch}
  containers:
    - [apache, docker.io/bitnami/apache, {empty-dir: /opt/bitnami/apache/conf#app-conf-dir /opt/bitnami/apache/logs#app-logs-dir /tmp#tmp-dir /opt/bitnami/apache/var/run#app-tmp-dir}]
  init:
    - [preserve-logs-symlinks, docker.io/bitnami/apache, {empty-dir: /emptydir}]
- chart: bitnami/tomcat
  workload: tomcat
  emptyDirs: {empty-dir: scratch}
  claims: [data]
  containers:
    - [tomcat, docker.io/bitnami/tomcat, {data: /bitnami/tomcat, empty-dir: /opt/bitnami/tomcat/temp#app-tmp-dir /opt/bitnami/tomcat/conf#app-conf-dir /opt/bitnami/tomcat/logs#app-logs-dir /opt/bitnami/tomcat/work#app-work-dir /tmp#tmp-dir}]
- chart: bitnami/mlflow
  workload: mlflow-run
  emptyDirs: {tmp: scratch, mlruns: data, mlartifacts: data, source: doubt, data: scratch}
  containers:
    - [mlflow, docker.io/bitnami/mlflow, {source: /app, tmp: /tmp, mlruns: /app/mlruns, mlartifacts: /app/mlartifacts}]
  init:
    - [wait-for-tracking, docker.io/bitnami/os-shell, {tmp: /tmp}]
- chart: bitnami/mlflow
  workload: mlflow-tracking
  emptyDirs: {tmp: scratch, mlruns: data, mlartifacts: data, rendered-basic-auth: scratch}
  claims: [data]
  containers:
    - [mlflow, docker.io/bitnami/mlflow, {tmp: /tmp, mlruns: /app/mlruns, mlartifacts: /app/mlartifacts, rendered-basic-auth: /bitnami/mlflow-basic-auth/basic_auth.ini#basic_auth.ini, data: /bitnami/mlflow}]
  init:
    - [wait-for-database, docker.io/bitnami/os-shell, {tmp: /tmp}]
    - [get-default-auth-conf, docker.io/bitnami/mlflow, {tmp: /tmp, rendered-basic-auth: /bitnami/rendered-basic-auth}]
    - [render-auth-conf, docker.io/bitnami/os-shell, {tmp: /tmp, rendered-basic-auth: /bitnami/rendered-basic-auth}]
    - [upgrade-db-auth, docker.io/bitnami/mlflow, {tmp: /tmp}]
    - [wait-for-s3, docker.io/bitnami/os-shell, {tmp: /tmp}]
- chart: bitnami/logstash
  workload: logstash
  emptyDirs: {empty-dir: scratch, data: data}
  containers:
    - [logstash, docker.io/bitnami/logstash, {empty-dir: /tmp#tmp-dir /opt/bitnami/logstash/config#app-conf-dir /opt/bitnami/logstash/pipeline#app-pipeline-dir, data: /bitnami/logstash/data}]
- chart: grafana/loki
  workload: loki-gateway
  values: loki.useTestSchema=true loki.storage.type=filesystem deploymentMode=SingleBinary backend.replicas=0 read.replicas=0 write.replicas=0 singleBinary.replicas=1 loki.commonConfig.replication_factor=1
  emptyDirs: {tmp: scratch, docker-entrypoint-d-override: scratch}
  containers:
    - [nginx, docker.io/nginxinc/nginx-unprivileged, {tmp: /tmp, docker-entrypoint-d-override: /docker-entrypoint.d}]
- chart: grafana/loki
  workload: loki
  values: loki.useTestSchema=true loki.storage.type=filesystem deploymentMode=SingleBinary backend.replicas=0 read.replicas=0 write.replicas=0 singleBinary.replicas=1 loki.commonConfig.replication_factor=1
  emptyDirs: {temp: scratch, sc-rules-volume: scratch, sc-rules-temp: scratch}
  claims: [storage]
  containers:
    - [loki, docker.io/grafana/loki, {storage: /var/loki, temp: /tmp, sc-rules-volume: /rules}]
    - [loki-sc-rules, docker.io/kiwigrid/k8s-sidecar, {sc-rules-temp: /tmp, sc-rules-volume: /rules}]
- chart: grafana/loki
  workload: loki
  values: loki.useTestSchema=true loki.storage.type=filesystem deploymentMode=SingleBinary backend.replicas=0 read.replicas=0 write.replicas=0 singleBinary.replicas=1 loki.commonConfig.replication_factor=1 singleBinary.persistence.enabled=false
  emptyDirs: {temp: scratch, storage: data, sc-rules-volume: scratch, sc-rules-temp: scratch}
  containers:
    - [loki, docker.io/grafana/loki, {storage: /var/loki, temp: /tmp, sc-rules-volume: /rules}]
    - [loki-sc-rules, docker.io/kiwigrid/k8s-sidecar, {sc-rules-temp: /tmp, sc-rules-volume: /rules}]
- chart: argo/argo-workflows
  workload: argo-workflows-server
  emptyDirs: {tmp: scratch}
  containers:
    - [argo-server, quay.io/argoproj/argocli, {tmp: /tmp}]
- chart: argo/argocd-image-updater
  workload: argocd-image-updater-controller
  emptyDirs: {tmp: scratch}
  containers:
    - [r-argocd-image-updater-controller, quay.io/argoprojlabs/argocd-image-updater, {tmp: /tmp}]
- chart: kong/kong
  workload: kong
  emptyDirs: {r-kong-prefix-dir: scratch, r-kong-tmp: scratch}
  containers:
    - [proxy, kong, {r-kong-prefix-dir: /kong_prefix/, r-kong-tmp: /tmp}]
  init:
    - [clear-stale-pid, kong, {r-kong-prefix-dir: /kong_prefix/, r-kong-tmp: /tmp}]
- chart: sonarsource/sonarqube
  workload: sonarqube
  values: community.enabled=true monitoringPasscode=x
  emptyDirs: {sonarqube: data, tmp-dir: scratch}
  containers:
    - [sonarqube, sonarqube, {sonarqube: /opt/sonarqube/data#data /opt/sonarqube/temp#temp /opt/sonarqube/logs#logs /opt/sonarqube/extensions#extensions, tmp-dir: /tmp}]
- chart: nextcloud/nextcloud
  workload: nextcloud
  emptyDirs: {nextcloud-main: data}
  containers:
    - [nextcloud, docker.io/library/nextcloud, {nextcloud-main: /var/www/#root /var/www/html#html /var/www/html/data#data /var/www/html/config#config /var/www/html/custom_apps#custom_apps /var/www/tmp#tmp /var/www/html/themes#themes}]
- chart: nats/nats
  workload: nats
  values: config.jetstream.enabled=true config.jetstream.fileStore.pvc.enabled=false
  emptyDirs: {pid: scratch}
  containers:
    - [nats, nats, {pid: /var/run/nats}]
    - [reloader, natsio/nats-server-config-reloader, {pid: /var/run/nats}]
- chart: bitnami/valkey
  workload: valkey-primary
  values: persistence.enabled=false primary.persistence.enabled=false ingester.persistence.enabled=false
  emptyDirs: {empty-dir: scratch, valkey-data: data}
  containers:
    - [valkey, docker.io/bitnami/valkey, {valkey-data: /data, empty-dir: /opt/bitnami/valkey/etc/#app-conf-dir /tmp#tmp-dir}]
- chart: bitnami/valkey
  workload: valkey-replicas
  values: persistence.enabled=false primary.persistence.enabled=false ingester.persistence.enabled=false
  emptyDirs: {empty-dir: scratch}
  claims: [valkey-data]
  containers:
    - [valkey, docker.io/bitnami/valkey, {valkey-data: /data, empty-dir: /opt/bitnami/valkey/etc#app-conf-dir /tmp#tmp-dir}]
- chart: bitnami/discourse
  workload: discourse
  values: persistence.enabled=false primary.persistence.enabled=false ingester.persistence.enabled=false
  emptyDirs: {discourse-data: data}
  containers:
    - [discourse, docker.io/bitnami/discourse, {discourse-data: /bitnami/discourse#discourse}]
    - [sidekiq, docker.io/bitnami/discourse, {discourse-data: /bitnami/discourse#discourse}]
- chart: bitnami/drupal
  workload: drupal
  values: persistence.enabled=false primary.persistence.enabled=false ingester.persistence.enabled=false
  emptyDirs: {empty-dir: scratch, drupal-data: data}
  containers:
    - [r-drupal, docker.io/bitnami/drupal, {empty-dir: /opt/bitnami/apache/conf#apache-conf-dir /opt/bitnami/apache/logs#apache-logs-dir /opt/bitnami/apache/var/run#apache-tmp-dir /opt/bitnami/php/etc#php-conf-dir /opt/bitnami/php/tmp#php-tmp-dir /opt/bitnami/php/var#php-var-dir /tmp#tmp-dir /opt/bitnami/drupal#app-base-dir, drupal-data: /bitnami/drupal}]
  init:
    - [prepare-base-dir, docker.io/bitnami/drupal, {empty-dir: /emptydir}]
- chart: bitnami/redmine
  workload: redmine
  values: persistence.enabled=false primary.persistence.enabled=false ingester.persistence.enabled=false
  emptyDirs: {redmine-data: data}
  containers:
    - [r-redmine, docker.io/bitnami/redmine, {redmine-data: /bitnami/redmine}]
- chart: bitnami/jenkins
  workload: jenkins
  values: persistence.enabled=false primary.persistence.enabled=false ingester.persistence.enabled=false
  emptyDirs: {empty-dir: scratch, jenkins-data: data}
  containers:
    - [jenkins, docker.io/bitnami/jenkins, {empty-dir: /tmp#tmp-dir /opt/bitnami/jenkins/plugins#app-plugins-dir /opt/bitnami/jenkins/tmp#app-tmp-dir /opt/bitnami/jenkins/logs#app-logs-dir, jenkins-data: /bitnami/jenkins}]
- chart: bitnami/grafana
  workload: grafana
  values: persistence.enabled=false primary.persistence.enabled=false ingester.persistence.enabled=false
  emptyDirs: {empty-dir: scratch, data: data}
  containers:
    - [grafana, docker.io/bitnami/grafana, {empty-dir: /tmp#tmp-dir /opt/bitnami/grafana/conf#app-conf-dir /opt/bitnami/grafana/tmp#app-tmp-dir /bitnami/grafana#app-volume-dir, data: /opt/bitnami/grafana/data}]
- chart: bitnami/prometheus
  workload: prometheus-server
  values: persistence.enabled=false primary.persistence.enabled=false ingester.persistence.enabled=false
  emptyDirs: {empty-dir: scratch, data: data}
  containers:
    - [prometheus, docker.io/bitnami/prometheus, {empty-dir: /tmp#tmp-dir, data: /bitnami/prometheus/data}]
- chart: bitnami/prometheus
  workload: prometheus-alertmanager
  values: persistence.enabled=false primary.persistence.enabled=false ingester.persistence.enabled=false
  emptyDirs: {empty-dir: scratch, data: data}
  containers:
    - [alertmanager, docker.io/bitnami/alertmanager, {empty-dir: /tmp#tmp-dir, data: /bitnami/alertmanager/data}]
- chart: bitnami/grafana-tempo
  workload: grafana-tempo-compactor
  values: persistence.enabled=false primary.persistence.enabled=false ingester.persistence.enabled=false
  emptyDirs: {empty-dir: doubt}
  containers:
    - [grafana-tempo-compactor, docker.io/bitnami/grafana-tempo, {empty-dir: /tmp#tmp-dir /bitnami/grafana-tempo/data#app-data-dir}]
- chart: bitnami/grafana-tempo
  workload: grafana-tempo-distributor
  values: persistence.enabled=false primary.persistence.enabled=false ingester.persistence.enabled=false
  emptyDirs: {empty-dir: doubt}
  containers:
    - [grafana-tempo-distributor, docker.io/bitnami/grafana-tempo, {empty-dir: /tmp /bitnami/grafana-tempo/data#app-data-dir}]
- chart: bitnami/grafana-tempo
  workload: grafana-tempo-querier
  values: persistence.enabled=false primary.persistence.enabled=false ingester.persistence.enabled=false
  emptyDirs: {empty-dir: doubt}
  containers:
    - [grafana-tempo-querier, docker.io/bitnami/grafana-tempo, {empty-dir: /tmp#tmp-dir /bitnami/grafana-tempo/data#app-data-dir}]
- chart: bitnami/grafana-tempo
  workload: grafana-tempo-query-frontend
  values: persistence.enabled=false primary.persistence.enabled=false ingester.persistence.enabled=false
  emptyDirs: {empty-dir: doubt}
  containers:
    - [grafana-tempo-query-frontend, docker.io/bitnami/grafana-tempo, {empty-dir: /bitnami/grafana-tempo/data#app-data-dir /tmp#tmp-dir}]
- chart: bitnami/grafana-tempo
  workload: grafana-tempo-vulture
  values: persistence.enabled=false primary.persistence.enabled=false ingester.persistence.enabled=false
  emptyDirs: {empty-dir: doubt}
  containers:
    - [grafana-tempo-vulture, docker.io/bitnami/grafana-tempo-vulture, {empty-dir: /tmp#tmp-dir}]
- chart: bitnami/grafana-tempo
  workload: grafana-tempo-ingester
  values: persistence.enabled=false primary.persistence.enabled=false ingester.persistence.enabled=false
  emptyDirs: {empty-dir: scratch, data: data}
  containers:
    - [grafana-tempo-ingester, docker.io/bitnami/grafana-tempo, {empty-dir: /tmp#tmp-dir, data: /bitnami/grafana-tempo/data}]
- chart: bitnami/grafana-tempo
  workload: grafana-tempo-metrics-generator
  values: persistence.enabled=false primary.persistence.enabled=false ingester.persistence.enabled=false
  emptyDirs: {empty-dir: scratch, data: data}
  containers:
    - [grafana-tempo-metrics-generator, docker.io/bitnami/grafana-tempo, {empty-dir: /tmp#tmp-dir, data: /bitnami/grafana-tempo/data}]
- chart: bitnami/grafana-loki
  workload: grafana-loki-compactor
  values: persistence.enabled=false primary.persistence.enabled=false ingester.persistence.enabled=false
  emptyDirs: {empty-dir: data}
  claims: [data]
  containers:
    - [grafana-loki-compactor, docker.io/bitnami/grafana-loki, {empty-dir: /tmp#tmp-dir /bitnami/grafana-loki/chunks#app-chunks-dir, data: /bitnami/grafana-loki/loki/compactor}]
- chart: bitnami/grafana-loki
  workload: grafana-loki-distributor
  values: persistence.enabled=false primary.persistence.enabled=false ingester.persistence.enabled=false
  emptyDirs: {empty-dir: doubt}
  containers:
    - [grafana-loki-distributor, docker.io/bitnami/grafana-loki, {empty-dir: /tmp#tmp-dir}]
- chart: bitnami/grafana-loki
  workload: grafana-loki-gateway
  values: persistence.enabled=false primary.persistence.enabled=false ingester.persistence.enabled=false
  emptyDirs: {empty-dir: scratch}
  containers:
    - [gateway, docker.io/bitnami/nginx, {empty-dir: /tmp#tmp-dir /opt/bitnami/nginx/conf#app-conf-dir}]
- chart: bitnami/grafana-loki
  workload: grafana-loki-query-frontend
  values: persistence.enabled=false primary.persistence.enabled=false ingester.persistence.enabled=false
  emptyDirs: {empty-dir: doubt}
  containers:
    - [grafana-loki-query-frontend, docker.io/bitnami/grafana-loki, {empty-dir: /tmp#tmp-dir}]
- chart: bitnami/grafana-loki
  workload: grafana-loki-ingester
  values: persistence.enabled=false primary.persistence.enabled=false ingester.persistence.enabled=false
  emptyDirs: {empty-dir: scratch, data: data}
  containers:
    - [grafana-loki-ingester, docker.io/bitnami/grafana-loki, {empty-dir: /tmp#tmp-dir, data: /bitnami/grafana-loki}]
- chart: bitnami/grafana-loki
  workload: grafana-loki-querier
  values: persistence.enabled=false primary.persistence.enabled=false ingester.persistence.enabled=false
  emptyDirs: {empty-dir: scratch}
  claims: [data]
  containers:
    - [grafana-loki-querier, docker.io/bitnami/grafana-loki, {empty-dir: /tmp#tmp-dir, data: /bitnami/grafana-loki}]
- chart: bitnami/grafana-mimir
  workload: grafana-mimir-distributor
  values: persistence.enabled=false primary.persistence.enabled=false ingester.persistence.enabled=false
  emptyDirs: {empty-dir: scratch, data: doubt}
  containers:
    - [grafana-mimir-distributor, docker.io/bitnami/grafana-mimir, {empty-dir: /tmp#tmp-dir, data: /bitnami/grafana-mimir}]
- chart: bitnami/grafana-mimir
  workload: grafana-mimir-querier
  values: persistence.enabled=false primary.persistence.enabled=false ingester.persistence.enabled=false
  emptyDirs: {empty-dir: scratch, data: doubt}
  containers:
    - [querier, docker.io/bitnami/grafana-mimir, {empty-dir: /tmp#tmp-dir, data: /bitnami/grafana-mimir}]
- chart: bitnami/grafana-mimir
  workload: grafana-mimir-query-frontend
  values: persistence.enabled=false primary.persistence.enabled=false ingester.persistence.enabled=false
  emptyDirs: {empty-dir: scratch, data: doubt}
  containers:
    - [query-frontend, docker.io/bitnami/grafana-mimir, {empty-dir: /tmp#tmp-dir, data: /bitnami/grafana-mimir}]
- chart: bitnami/grafana-mimir
  workload: grafana-mimir-compactor
  values: persistence.enabled=false primary.persistence.enabled=false ingester.persistence.enabled=false
  emptyDirs: {empty-dir: scratch}
  claims: [data]
  containers:
    - [compactor, docker.io/bitnami/grafana-mimir, {empty-dir: /tmp#tmp-dir, data: /bitnami/grafana-mimir}]
- chart: bitnami/grafana-mimir
  workload: grafana-mimir-ingester
  values: persistence.enabled=false primary.persistence.enabled=false ingester.persistence.enabled=false
  emptyDirs: {empty-dir: scratch, data: data}
  containers:
    - [grafana-mimir-ingester, docker.io/bitnami/grafana-mimir, {empty-dir: /tmp#tmp-dir, data: /bitnami/grafana-mimir}]
- chart: bitnami/grafana-mimir
  workload: grafana-mimir-store-gateway
  values: persistence.enabled=false primary.persistence.enabled=false ingester.persistence.enabled=false
  emptyDirs: {empty-dir: scratch}
  claims: [data]
  containers:
    - [store-gateway, docker.io/bitnami/grafana-mimir, {empty-dir: /tmp#tmp-dir, data: /bitnami/grafana-mimir}]
- chart: bitnami/seaweedfs
  workload: seaweedfs-filer
  values: persistence.enabled=false primary.persistence.enabled=false ingester.persistence.enabled=false
  emptyDirs: {empty-dir: scratch}
  containers:
    - [seaweedfs, docker.io/bitnami/seaweedfs, {empty-dir: /tmp#tmp-dir}]
  init:
    - [wait-for-db, docker.io/bitnami/mariadb, {empty-dir: /tmp#tmp-dir}]
- chart: bitnami/seaweedfs
  workload: seaweedfs-master
  values: persistence.enabled=false primary.persistence.enabled=false ingester.persistence.enabled=false
  emptyDirs: {empty-dir: scratch}
  claims: [data]
  containers:
    - [seaweedfs, docker.io/bitnami/seaweedfs, {data: /data, empty-dir: /tmp#tmp-dir}]
- chart: bitnami/seaweedfs
  workload: seaweedfs-volume
  values: persistence.enabled=false primary.persistence.enabled=false ingester.persistence.enabled=false
  emptyDirs: {empty-dir: scratch}
  claims: [data-0]
  containers:
    - [seaweedfs, docker.io/bitnami/seaweedfs, {data-0: /data-0, empty-dir: /tmp#tmp-dir}]
- chart: bitnami/opensearch
  workload: opensearch-coordinating
  values: persistence.enabled=false primary.persistence.enabled=false ingester.persistence.enabled=false
  emptyDirs: {empty-dir: scratch, data: doubt}
  containers:
    - [opensearch, docker.io/bitnami/opensearch, {empty-dir: /tmp#tmp-dir /opt/bitnami/opensearch/config#app-conf-dir /opt/bitnami/opensearch/tmp#app-tmp-dir /opt/bitnami/opensearch/logs#app-logs-dir /opt/bitnami/opensearch/plugins#app-plugins-dir, data: /bitnami/opensearch/data}]
  init:
    - [copy-default-plugins, docker.io/bitnami/opensearch, {empty-dir: /emptydir}]
- chart: bitnami/opensearch
  workload: opensearch-data
  values: persistence.enabled=false primary.persistence.enabled=false ingester.persistence.enabled=false
  emptyDirs: {empty-dir: scratch}
  claims: [data]
  containers:
    - [opensearch, docker.io/bitnami/opensearch, {empty-dir: /tmp#tmp-dir /opt/bitnami/opensearch/config#app-conf-dir /opt/bitnami/opensearch/tmp#app-tmp-dir /opt/bitnami/opensearch/logs#app-logs-dir /opt/bitnami/opensearch/plugins#app-plugins-dir, data: /bitnami/opensearch/data}]
  init:
    - [copy-default-plugins, docker.io/bitnami/opensearch, {empty-dir: /emptydir}]
- chart: bitnami/scylladb
  workload: scylladb
  values: persistence.enabled=false primary.persistence.enabled=false ingester.persistence.enabled=false
  emptyDirs: {empty-dir: scratch, data: data}
  containers:
    - [scylladb, docker.io/bitnami/scylladb, {data: /bitnami/scylladb, empty-dir: /tmp#tmp-dir /opt/bitnami/scylladb/etc#app-conf-dir /opt/bitnami/scylladb/tmp#app-tmp-dir /opt/bitnami/scylladb/logs#app-logs-dir /.cassandra#app-cqlsh-tmp-dir}]
- chart: bitnami/moodle
  workload: moodle
  values: persistence.enabled=false primary.persistence.enabled=false ingester.persistence.enabled=false
  emptyDirs: {moodle-data: data}
  containers:
    - [r-moodle, docker.io/bitnami/moodle, {moodle-data: /bitnami/moodle#moodle /bitnami/moodledata#moodledata}]
- chart: bitnami/dremio
  workload: dremio-coordinator
  values: persistence.enabled=false primary.persistence.enabled=false ingester.persistence.enabled=false
  emptyDirs: {empty-dir: scratch}
  claims: [data]
  containers:
    - [dremio, docker.io/bitnami/dremio, {data: /bitnami/dremio/data, empty-dir: /tmp#tmp-dir /opt/bitnami/dremio/tmp#app-tmp-dir /opt/bitnami/dremio/run#app-run-dir /opt/bitnami/dremio/log#app-log-dir /opt/bitnami/dremio/conf#app-conf-dir /opt/bitnami/java/lib/security/cacerts#java-cacerts-dir/cacerts}]
  init:
    - [copy-default-conf, docker.io/bitnami/dremio, {empty-dir: /bitnami/dremio/conf#app-conf-dir}]
    - [generate-conf, docker.io/bitnami/os-shell, {empty-dir: /tmp#tmp-dir /bitnami/dremio/rendered-conf#app-conf-dir}]
    - [import-minio-cert, docker.io/bitnami/dremio, {empty-dir: /bitnami/java/cacerts#java-cacerts-dir}]
- chart: bitnami/dremio
  workload: dremio-master-coordinator
  values: persistence.enabled=false primary.persistence.enabled=false ingester.persistence.enabled=false
  emptyDirs: {empty-dir: scratch}
  claims: [data]
  containers:
    - [dremio, docker.io/bitnami/dremio, {data: /bitnami/dremio/data, empty-dir: /tmp#tmp-dir /opt/bitnami/dremio/tmp#app-tmp-dir /opt/bitnami/dremio/run#app-run-dir /opt/bitnami/dremio/log#app-log-dir /opt/bitnami/dremio/conf#app-conf-dir /opt/bitnami/java/lib/security/cacerts#java-cacerts-dir/cacerts}]
  init:
    - [copy-default-conf, docker.io/bitnami/dremio, {empty-dir: /bitnami/dremio/conf#app-conf-dir}]
    - [generate-conf, docker.io/bitnami/os-shell, {empty-dir: /tmp#tmp-dir /bitnami/dremio/rendered-conf#app-conf-dir}]
    - [upgrade-keystore, docker.io/bitnami/dremio, {empty-dir: /.dremio#tmp-dir /tmp#tmp-dir /opt/bitnami/dremio/tmp#app-tmp-dir /opt/bitnami/dremio/run#app-run-dir /opt/bitnami/dremio/log#app-log-dir /opt/bitnami/dremio/conf#app-conf-dir, data: /bitnami/dremio/data}]
    - [import-minio-cert, docker.io/bitnami/dremio, {empty-dir: /bitnami/java/cacerts#java-cacerts-dir}]
- chart: bitnami/spark
  workload: spark-master
  emptyDirs: {empty-dir: scratch}
  containers:
    - [spark-master, docker.io/bitnami/spark, {empty-dir: /tmp#tmp-dir /opt/bitnami/spark/conf#app-conf-dir /opt/bitnami/spark/tmp#app-tmp-dir /opt/bitnami/spark/logs#app-logs-dir /opt/bitnami/spark/work#app-work-dir}]
- chart: bitnami/spark
  workload: spark-worker
  emptyDirs: {empty-dir: scratch}
  containers:
    - [spark-worker, docker.io/bitnami/spark, {empty-dir: /tmp#tmp-dir /opt/bitnami/spark/conf#app-conf-dir /opt/bitnami/spark/tmp#app-tmp-dir /opt/bitnami/spark/logs#app-logs-dir /opt/bitnami/spark/work#app-work-dir}]
- chart: bitnami/flink
  workload: flink-jobmanager
  emptyDirs: {empty-dir: data}
  containers:
    - [flink-jobmanager, docker.io/bitnami/flink, {empty-dir: /tmp#tmp-dir /opt/bitnami/flink/conf#app-conf-dir /opt/bitnami/flink/log#app-logs-dir /bitnami/flink/conf#app-conf-dir}]
- chart: bitnami/flink
  workload: flink-taskmanager
  emptyDirs: {empty-dir: doubt}
  containers:
    - [flink-taskmanager, docker.io/bitnami/flink, {empty-dir: /tmp#tmp-dir /opt/bitnami/flink/conf#app-conf-dir /opt/bitnami/flink/log#app-logs-dir /bitnami/flink/conf#app-conf-dir}]
- chart: bitnami/apisix
  workload: apisix-control-plane
  emptyDirs: {empty-dir: scratch}
  containers:
    - [apisix, docker.io/bitnami/apisix, {empty-dir: /usr/local/apisix#app-tmp-dir /tmp#tmp-dir}]
  init:
    - [render-conf, docker.io/bitnami/os-shell, {empty-dir: /bitnami/apisix/rendered-conf#app-conf-dir}]
    - [prepare-apisix-dirs, docker.io/bitnami/apisix, {empty-dir: /usr/local/apisix#app-tmp-dir /bitnami/apisix/rendered-conf#app-conf-dir /tmp#tmp-dir}]
- chart: bitnami/apisix
  workload: apisix-ingress-controller
  emptyDirs: {empty-dir: scratch}
  containers:
    - [apisix-ingress-controller, docker.io/bitnami/apisix-ingress-controller, {empty-dir: /bitnami/apisix-ingress-controller/conf#app-conf-dir /tmp#tmp-dir}]
  init:
    - [render-conf, docker.io/bitnami/os-shell, {empty-dir: /bitnami/apisix/rendered-conf#app-conf-dir}]
- chart: bitnami/apisix
  workload: etcd
  emptyDirs: {empty-dir: scratch}
  claims: [data]
  containers:
    - [etcd, docker.io/bitnami/etcd, {empty-dir: /opt/bitnami/etcd/conf/#app-conf-dir /tmp#tmp-dir, data: /bitnami/etcd}]
- chart: bitnami/haproxy
  workload: haproxy
  emptyDirs: {empty-dir: scratch}
  containers:
    - [haproxy, docker.io/bitnami/haproxy, {empty-dir: /tmp#tmp-dir}]
- chart: bitnami/jupyterhub
  workload: jupyterhub-hub
  emptyDirs: {empty-dir: scratch}
  containers:
    - [hub, docker.io/bitnami/jupyterhub, {empty-dir: /tmp#tmp-dir}]
- chart: bitnami/jupyterhub
  workload: jupyterhub-proxy
  emptyDirs: {empty-dir: scratch}
  containers:
    - [proxy, docker.io/bitnami/configurable-http-proxy, {empty-dir: /tmp#tmp-dir}]
- chart: bitnami/superset
  workload: superset-web
  emptyDirs: {empty-dir: scratch}
  containers:
    - [superset-web, docker.io/bitnami/superset, {empty-dir: /tmp#tmp-dir /opt/bitnami/superset/superset_home#superset-home}]
- chart: bitnami/superset
  workload: superset-worker
  emptyDirs: {empty-dir: scratch}
  containers:
    - [celery-worker, docker.io/bitnami/superset, {empty-dir: /tmp#tmp-dir /opt/bitnami/superset/superset_home#superset-home}]
- chart: bitnami/pytorch
  workload: pytorch
  emptyDirs: {empty-dir: doubt}
  claims: [data]
  containers:
    - [master, docker.io/bitnami/pytorch, {empty-dir: /app#app-dir /tmp#tmp-dir, data: /bitnami/pytorch}]
- chart: bitnami/cilium
  workload: cilium-operator
  emptyDirs: {empty-dir: scratch}
  containers:
    - [cilium-operator, docker.io/bitnami/cilium-operator, {empty-dir: /tmp#tmp-dir /.config#gops-config-dir}]
- chart: bitnami/nginx-ingress-controller
  workload: nginx-ingress-controller
  emptyDirs: {empty-dir: scratch}
  containers:
    - [controller, docker.io/bitnami/nginx-ingress-controller, {empty-dir: /etc/nginx#app-nginx-dir /etc/ingress-controller#app-controller-dir /tmp#tmp-dir /tmp/nginx#app-tmp-dir /etc/ingress-controller/telemetry#app-telemetry-dir}]
  init:
    - [prepare-nginx-folder, docker.io/bitnami/nginx-ingress-controller, {empty-dir: /nginx#app-nginx-dir /ingress-controller#app-controller-dir}]
- chart: bitnami/nginx-ingress-controller
  workload: nginx-ingress-controller-default-backend
  emptyDirs: {empty-dir: scratch}
  containers:
    - [default-backend, docker.io/bitnami/nginx, {empty-dir: /tmp#tmp-dir /opt/bitnami/nginx/tmp#app-tmp-dir}]
