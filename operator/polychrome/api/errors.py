"""One tree of errors. Each message gives the cause and the way out, and is safe to show."""

from typing import Literal

from polychrome.api.names import Reason


class PolychromeError(Exception):
    """The root of everything that Polychrome raises on purpose."""


class InvalidInput(PolychromeError):
    """What a user gave cannot work."""


class UnknownService(PolychromeError):
    """No ToolService has that name."""


class ServiceUnavailable(PolychromeError):
    """The service exists, but cannot be used now."""

    def __init__(self, reason: Reason, message: str) -> None:
        super().__init__(message)
        self.reason = reason


class LedgerError(PolychromeError):
    """The ledger cannot be read or written. The message never quotes the database."""


class LedgerBusy(LedgerError):
    """Another writer held the ledger for too long."""


class LedgerFull(LedgerError):
    """The ledger's disk has no room left."""


class Declined(PolychromeError):
    """A request to the admin endpoint was not carried out, and changed nothing."""

    def __init__(
        self, code: Literal["denied", "invalid", "conflict", "busy"], message: str
    ) -> None:
        super().__init__(message)
        self.code = code


class ClusterError(PolychromeError):
    """The Kubernetes API did not do what was asked."""


class ClusterUnreachable(ClusterError):
    """No answer, or one that says to try later."""


class Forbidden(ClusterError):
    """The API server refused our credentials, or RBAC refused the request."""


class CRDMissing(ClusterError):
    """The cluster does not serve this kind of resource."""


class NotFound(ClusterError):
    """The object, or its namespace, does not exist."""


class Conflict(ClusterError):
    """The object changed since it was read, or exists already."""


class ObjectTooLarge(ClusterError):
    """etcd has no room for an object of that size."""
