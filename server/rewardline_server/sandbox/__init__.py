"""Runs untrusted Python. `inside` is what executes in the confined processes; the rest supervises them."""
