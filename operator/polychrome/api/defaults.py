"""Default settings shared by the library, the gateway and the CLI's flags.

This module imports almost nothing, which keeps `--help` fast.
"""

from datetime import timedelta

LEDGER = "sqlite:///polychrome.db"
APPROVAL_WAIT = timedelta(seconds=45)
APPROVAL_LIFETIME = timedelta(hours=1)
RATE_LIMIT = 100
MAX_REQUEST_BYTES = 4 * 2**20
MAX_STORED_BYTES = 64 * 2**20
DRAIN_TIMEOUT = timedelta(seconds=65)
KEY_RETENTION = timedelta(days=1)
AUDIT_RETENTION = timedelta(days=30)
AUDIT_MAX_EVENTS = 2_000_000
SEARCH_LIMIT = 5
MAX_SEARCH_LIMIT = 50
SEARCH_MODEL = "Xenova/all-MiniLM-L6-v2"
OIDC_SCOPES = ("openid", "email", "profile")
LOGIN_PORT = 8767
