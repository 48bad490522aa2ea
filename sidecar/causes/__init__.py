"""Why a task didn't end well. Tasks with the same cause get the same id, on any machine."""

from sidecar.causes.budget import TitleBudget
from sidecar.causes.schemas import Cause, cause_id
from sidecar.causes.titles import label_title, text_title

__all__ = ["Cause", "TitleBudget", "cause_id", "label_title", "text_title"]
