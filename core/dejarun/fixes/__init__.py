"""Derives workflow edits from a change in the data's schema, and offers an edit as a fix only if
replays verify it."""

from dejarun.fixes.search import FixJson, FixSearch, VerifiedFix, find_verified_fix

__all__ = ["FixJson", "FixSearch", "VerifiedFix", "find_verified_fix"]
