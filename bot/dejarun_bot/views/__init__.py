"""Builders of Slack messages.

Only an alert is visible to the channel. The other messages may contain run data and are private.
"""
