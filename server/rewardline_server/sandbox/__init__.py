"""Runs untrusted programs. `inside` is what executes in the confined processes; the rest supervises them."""
