"""The API's operation on causes."""

from governance.core.operation import Access, Caller, operation
from governance.core.service import Service
from governance.features.causes.ranking import rank_causes
from governance.features.causes.schemas import Causes, CausesRequest


@operation("GET", "/causes", Access.VIEWER)
def list_causes(service: Service, caller: Caller, request: CausesRequest) -> Causes:
    """Why tasks didn't end well, the most frequent cause first."""
    with_text = caller.access.allows(Access.REVIEWER)
    return rank_causes(service.store, service.settings, request, with_text=with_text)
