"""Self-contained HTML pages, in which the user's text stays text."""

import base64
from pathlib import Path

import jinja2


def render(template: str, **values: object) -> str:
    """`template` is a path below the package."""
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    templates.filters["base64"] = lambda content: base64.b64encode(content).decode()
    return templates.get_template(template).render(values)
