"""The APIs that the proxy speaks. Each module translates requests, replies and errors, and decides nothing."""
