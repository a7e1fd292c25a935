"""The SQLite back end: connection, schema, migrations, file locks, restore detection, backup."""
