"""Webhook endpoints under `/webhook/PATH`."""
