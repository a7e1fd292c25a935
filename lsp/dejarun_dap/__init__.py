"""The debug adapter, which exposes `dejarun.debug` through the Debug Adapter Protocol."""
