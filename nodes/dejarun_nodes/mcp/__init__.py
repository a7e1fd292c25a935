"""Tools of Model Context Protocol servers. Only `connection` and `http_transport` use the SDK."""
