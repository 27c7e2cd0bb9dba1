def warm_up() -> None:
    import math_verify

    math_verify.parse("$\\frac{1}{2}$")
