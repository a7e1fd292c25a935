"""Generates and derives the random seeds of steps.

A seed's prefix selects the generator in `sandbox/js/scope.js`.
A seed without the prefix was recorded in format 1, where all steps of an attempt shared one.
"""

from __future__ import annotations

import os
from hashlib import blake2s

_PREFIX = "v2:"
_SEED_BYTES = 16


def generate_seed() -> str:
    return _PREFIX + os.urandom(_SEED_BYTES).hex()


def derive_seed(parent_seed: str, address: str) -> str:
    """Derive the seed for `address`. It discloses neither `parent_seed` nor other derived seeds."""
    message = f"{parent_seed}\0{address}".encode()
    return _PREFIX + blake2s(message, digest_size=_SEED_BYTES).hexdigest()


def isolate_seed(seed: str, address: str) -> str:
    """Return `seed` if it is specific to one step, else derive a seed from it for `address`."""
    return seed if seed.startswith(_PREFIX) else derive_seed(seed, address)


def get_generator_key(seed: str, address: str) -> str:
    """Return the key of the step's random generator. Only a shared seed needs `address` in it."""
    return seed if seed.startswith(_PREFIX) else f"{seed} {address}"
