"""Pins: recorded steps and runs saved as tests that need no history, network or credentials."""

from dejarun.pins.builder import NewPin, NewPinJson, make_pin
from dejarun.pins.format import SUFFIX
from dejarun.pins.renaming import list_pin_edits
from dejarun.pins.run_builder import make_run_pin
from dejarun.pins.runner import PinResult, PinResultJson, find_pins, run_pin

__all__ = [
    "SUFFIX",
    "NewPin",
    "NewPinJson",
    "PinResult",
    "PinResultJson",
    "find_pins",
    "list_pin_edits",
    "make_pin",
    "make_run_pin",
    "run_pin",
]
