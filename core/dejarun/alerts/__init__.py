"""Tracking stopped runs, grouped so that one cause gives one alert."""

from dejarun.alerts.tracker import (
    Alert,
    AlertDetails,
    AlertTracker,
    PendingNotification,
    build_alert_details,
    list_in_doubt_requests,
    open_alert_tracker,
)

__all__ = [
    "Alert",
    "AlertDetails",
    "AlertTracker",
    "PendingNotification",
    "build_alert_details",
    "list_in_doubt_requests",
    "open_alert_tracker",
]
