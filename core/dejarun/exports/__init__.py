"""Moving one run between machines, as one file."""

from dejarun.exports.format import FORMAT, create_size_error, has_export_header, is_export
from dejarun.exports.transfer import ImportResult, export_run, import_run, read_export

__all__ = [
    "FORMAT",
    "ImportResult",
    "create_size_error",
    "export_run",
    "has_export_header",
    "import_run",
    "is_export",
    "read_export",
]
