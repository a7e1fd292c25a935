"""The project's settings, from `dejarun.toml`."""
