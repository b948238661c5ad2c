"""A document as one HTML file that needs nothing else."""

import re
from base64 import b64encode

from jinja2 import Environment, PackageLoader, StrictUndefined

from trajmix.report.blocks import Document, Picture

_NEGATIVE = re.compile(r"(?<![\w.])-(?=\d)")


def to_html(document: Document) -> str:
    environment = Environment(
        loader=PackageLoader("trajmix.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"kind": lambda block: type(block).__name__, "source": _source, "minus": _minus}
    return environment.get_template("report.html").render(document=document)


def _source(picture: Picture) -> str:
    """As an image, an SVG is sealed off from the page: it runs nothing, and its ids clash with no other's."""
    return "data:image/svg+xml;base64," + b64encode(picture.svg).decode()


def _minus(text: str) -> str:
    return _NEGATIVE.sub("\N{MINUS SIGN}", text)
