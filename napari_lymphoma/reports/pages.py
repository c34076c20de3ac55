"""Self-contained HTML pages. Every value is escaped."""

from pathlib import Path

import jinja2

from napari_lymphoma.base.files import write_text
from napari_lymphoma.models.card import RESEARCH_USE

TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("napari_lymphoma.reports"), autoescape=True, undefined=jinja2.StrictUndefined
)


def write_page(path: Path, template: str, **values: object) -> None:
    write_text(path, TEMPLATES.get_template(template).render(research_use=RESEARCH_USE, **values))
