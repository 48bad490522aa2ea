"""Keeps the audit chain to one writer."""

from collections.abc import Sequence

from governance.core.api_settings import ApiSettings
from governance.core.decisions import Decision, DecisionLog, Draft
from governance.core.decisions.log import last_entry
from governance.core.decisions.schemas import chain_digest
from governance.core.errors import ReadOnlyError
from governance.core.store import Store, StoreError
from governance.core.store.lease import Lease
from sidecar.keys import stored_secret
from sidecar.settings import Settings

WRONG_KEY_MESSAGE = (
    "the audit chain was signed with another key. Set SIDECAR_API_AUDIT_KEY to the one in"
    " private/audit.key of the instance that wrote it"
)


class Writer:
    """Whether this process may write decisions. The embedded store has one owner, so no lease."""

    def __init__(self, lease: Lease | None = None, *, read_only: bool = False) -> None:
        self.lease = lease
        self.read_only = read_only

    @property
    def is_active(self) -> bool:
        return not self.read_only and (self.lease is None or self.lease.is_held)

    def confirm(self) -> None:
        if self.read_only:
            raise ReadOnlyError("this instance is read-only. Send changes to the active `serve`.")
        if self.lease and not self.lease.is_held and (rival := self.lease.claim()):
            raise ReadOnlyError(
                f"the `serve` on {rival} writes the decisions, so this process is read-only."
                " Send changes there, with --api-url."
            )


class SoleWriterLog(DecisionLog):
    """A decision log that refuses to write unless this process is the active writer."""

    def __init__(self, store: Store, key: bytes, writer: Writer, *, checks_key: bool) -> None:
        super().__init__(store, key)
        self._writer = writer
        self._checks_key = checks_key

    def append(self, drafts: Sequence[Draft], actor: str) -> list[Decision]:
        if not drafts:
            return []
        self._writer.confirm()
        if self._checks_key and not is_signed_with(self._store, self.key):
            raise ReadOnlyError(f"{WRONG_KEY_MESSAGE}, or send changes there with --api-url.")
        written = super().append(drafts, actor)
        # Only a process that froze for a whole lease in the middle of a write gets this far.
        if self._writer.lease and (fork := first_fork(self._store, written[0].sequence)):
            raise StoreError(f"two writers both wrote decision {fork}. Run `sidecar audit verify`.")
        return written


def audit_key(settings: Settings, api: ApiSettings) -> bytes:
    """Not the hash key: agents that use the SDK hold that one."""
    if api.audit_key:
        return api.audit_key.get_secret_value().strip().encode()
    return stored_secret(settings, "audit.key").encode()


def is_signed_with(store: Store, key: bytes) -> bool:
    last = last_entry(store)
    return last is None or chain_digest(key, last) == last["digest"]


def first_fork(store: Store, since_sequence: int = 0) -> int | None:
    """The first place in the chain that holds two different decisions."""
    sequence: int | None = store.value(
        "SELECT sequence FROM decision_rows WHERE sequence >= {since:UInt64}"
        " GROUP BY sequence HAVING uniqExact(JSONExtractString(raw, 'digest')) > 1"
        " ORDER BY sequence LIMIT 1",
        since=since_sequence,
    )
    return sequence
