"""Queries in SQL that both SQLite and PostgreSQL run. `backend.Transaction` states the dialect."""
