"""Users' text in workbooks and figures, which are XML."""

import re

_FORBIDDEN = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
"""All that XML 1.0 has no way to write (section 2.2). One of them makes a whole file unreadable."""


def xml_text(text: str) -> str:
    return _FORBIDDEN.sub(" ", text)
