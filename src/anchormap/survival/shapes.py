"""A time of entry that the user didn't declare."""

from anchormap.survival.design import looks_like_entry

__all__ = ["looks_like_entry"]
