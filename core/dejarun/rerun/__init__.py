"""Unrecorded executions of one step, with config from the draft and the rest from the record."""
