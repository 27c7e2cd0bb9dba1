"""An unchanged agent, which calls the policy through a proxy that records its tokens."""
