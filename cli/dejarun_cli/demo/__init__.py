"""`dejarun demo`: a loopback blog server, a broken workflow, and a scenario that fixes it."""
