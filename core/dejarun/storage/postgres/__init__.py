"""The PostgreSQL back end: connections, schema, migrations, leases and copying from SQLite."""
