"""The only code that reads a request's JSON as bytes. The rest of the service handles `RawSample`s."""
