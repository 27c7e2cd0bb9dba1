"""Each kind of gold answer, with the wrong values near it and the other ways to spell it."""
