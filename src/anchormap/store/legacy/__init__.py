"""All that knows of older formats.

Folders of formats 2 and 3 also hold `model/rounds.json`. It repeats what the model says, so it is never read, and the
next result removes it.
"""

from typing import Any


def as_digests(manifest: Any) -> dict[str, str | None]:
    """The first release listed only the names of its files, so none of them is known to be unchanged."""
    return manifest if isinstance(manifest, dict) else dict.fromkeys(manifest)
