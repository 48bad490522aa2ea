"""The console's views, in the order of their tabs."""

from governance.console.approvals import ApprovalsView
from governance.console.experiments import ExperimentsView
from governance.console.incidents import IncidentsView
from governance.console.overview import OverviewView
from governance.console.review import ReviewView
from governance.console.verdicts import VerdictsView
from governance.console.view import View

VIEWS: list[type[View]] = [
    ReviewView,
    OverviewView,
    IncidentsView,
    ExperimentsView,
    ApprovalsView,
    VerdictsView,
]
