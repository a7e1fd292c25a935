"""The Slack bot: alerts for failed runs, with buttons and commands to re-run and resume."""
