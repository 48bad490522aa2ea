"""Fills an HTML template. Every value is escaped, so agents' text stays text."""

from importlib.resources.abc import Traversable

from sidecar.text import printable


def render_page(template: Traversable, /, **values: object) -> str:
    import jinja2

    environment = jinja2.Environment(autoescape=True, finalize=_shown)
    return environment.from_string(template.read_text("utf-8")).render(values)


def _shown(value: object) -> object:
    """What a macro of the template returns is already escaped."""
    if hasattr(value, "__html__"):
        return value
    return "" if value is None else printable(str(value))
