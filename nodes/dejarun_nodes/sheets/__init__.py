"""Google Sheets, addressed by the names in a header row."""
