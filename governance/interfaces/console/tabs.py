"""The console's views, in the order of their tabs."""

from governance.interfaces.console.approvals import ApprovalsView
from governance.interfaces.console.causes import CausesView
from governance.interfaces.console.experiments import ExperimentsView
from governance.interfaces.console.incidents import IncidentsView
from governance.interfaces.console.overview import OverviewView
from governance.interfaces.console.review import ReviewView
from governance.interfaces.console.verdicts import VerdictsView
from governance.interfaces.console.view import View

VIEWS: list[type[View]] = [
    ReviewView,
    CausesView,
    OverviewView,
    IncidentsView,
    ExperimentsView,
    ApprovalsView,
    VerdictsView,
]
