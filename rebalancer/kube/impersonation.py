"""The headers that make a request as another user."""

from urllib.parse import quote

from rebalancer.errors import InputError
from rebalancer.kube.kubeconfig import User


def impersonation_headers(user: User) -> list[tuple[str, str]]:
    """They are pairs, because each group takes a header of its own."""
    headers = [("Impersonate-Uid", user.as_uid)] if user.as_uid else []
    headers += [("Impersonate-Group", group) for group in user.as_groups]
    for key, values in user.as_user_extra.items():
        headers += [(f"Impersonate-Extra-{quote(key, safe='')}", value) for value in values]
    if user.as_user:
        headers.append(("Impersonate-User", user.as_user))
    elif headers:
        raise InputError(
            "groups, a uid or extras can be impersonated only with a user: "
            "pass --as NAME, or set `as` in the kubeconfig"
        )
    for _, value in headers:
        # The server would read a blank user as none, and grant the login's own rights.
        if not (value.strip() and value.isprintable()):
            raise InputError(f"cannot impersonate {value[:80]!r}: give a name on one line")
    return headers
