"""ClusterRoleBindings, cut down to the role and the namespaces of those who hold it."""

from msgspec import field

from rebalancer.cluster.meta import Object, Wire

API_VERSION = "rbac.authorization.k8s.io/v1"


class RoleRef(Wire, gc=False):
    name: str = ""


class Subject(Wire, gc=False):
    namespace: str = ""  # only a service account has one


class ClusterRoleBinding(Object):
    role_ref: RoleRef = field(default_factory=RoleRef)
    subjects: tuple[Subject, ...] | None = None

    @property
    def binds_service_account(self) -> bool:
        return any(subject.namespace for subject in self.subjects or ())
