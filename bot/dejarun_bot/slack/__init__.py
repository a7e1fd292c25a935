"""A rate-limited Slack client, independent of workflows."""
