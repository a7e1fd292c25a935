"""The history: runs, journals, payloads and the ledger. No SQL or connection leaves this package.

Other packages use `store.History`, `recorder.Recorder`, `payloads` and the structs in `batch`.
"""
