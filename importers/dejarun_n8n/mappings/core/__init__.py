"""Mappings of n8n's triggers, flow control and data transformations."""

from dejarun_n8n.mappings.base import MappingTable
from dejarun_n8n.mappings.core import (
    branches,
    code,
    crypto,
    dates,
    fields,
    flow,
    lists,
    merge,
    schedules,
    triggers,
)

_MODULES = (branches, code, crypto, dates, fields, flow, lists, merge, schedules, triggers)

MAPPINGS: MappingTable = {
    f"n8n-nodes-base.{name}": mapping
    for module in _MODULES
    for name, mapping in module.MAPPINGS.items()
}
