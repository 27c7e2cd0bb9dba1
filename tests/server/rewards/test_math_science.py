"""`math` on the notation of physics: symbols, names, remarks and units."""

import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.server.rewards.math_cases import score, table

EQUAL = table(r"""
\frac{\hbar^2 k^2}{2m} ¦ \hbar^2 k^2/2m
\hbar\omega ¦ ωℏ
\hbar ¦ \frac{h}{2\pi}
\nabla^2 \phi = -\rho/\epsilon_0 ¦ \nabla^2\phi + \frac{\rho}{\varepsilon_0} = 0
\nabla \times \mathbf{E} = -\frac{\partial \mathbf{B}}{\partial t} ¦ ∇×\vec{E} + \frac{∂\vec B}{∂t} = 0
m\ddot{x} + kx = 0 ¦ m \ddot x = -k x
\frac{kq}{r^2}\hat{r} ¦ \hat{\mathbf{r}}\, kq/r^2
E_0 \cos\theta \, \hat{z} ¦ \hat z E_0\cos(\theta)
\dot{q}_1 + \dot{q}_2 ¦ \dot{q_2} + \dot{q_1}
e^{-Avt} ¦ \exp(-A v t)
mg(R+h) ¦ mgR + mgh
\frac12 m v_{\max}^2 ¦ 0.5 m v_\text{max}^2
a \left\{ x + 2y \right\} ¦ ax + 2ay
\overline{E} = kT/2 ¦ \frac{1}{2}kT
\langle E \rangle = \frac{3}{2} kT ¦ \bar{E} = 1.5 kT
\frac{d\sigma}{d\Omega} = \frac{a^2}{4} ¦ a^2/4
E_n^{(1)} = 2\lambda n ¦ 2n\lambda
v(t=0) = 2u ¦ 2u
v = \sqrt{2gh} \approx 4.4\,\text{m/s} ¦ \sqrt{2gh}
\sqrt{2gh} ¦ v = \sqrt{2gh} \approx 4.4\,\text{m/s}
E = 5\,\text{J} ¦ v = 3\,\text{m/s}, \quad E = 5\,\text{J}
E = 2k ¦ \begin{aligned} p &= 3k, \\ E &= k + k \\ &= 2k \end{aligned}
V = \frac{kq}{r} ¦ V = kq/r \quad \text{for } r > R
V = \frac{kq}{r}, \quad r > R ¦ \frac{qk}{r}
V = \frac{kq}{r} \quad (r > R) ¦ V = kq/r \text{ for } R < r
4E_0 ¦ E = 4E_0, \text{ where } E_0 = \frac{\hbar^2}{2mL^2}
2ab ¦ R = 2ab. \text{ Other choices do not damp the motion faster than } R_1 \text{ does.}
2ab ¦ E = 2ab \text{ and each of the } 2 \text{ modes holds half of it}
\Delta S = C \ln 2 > 0 ¦ C\ln 2
6.3 \times 10^{-7} ¦ 6.3x10^-7
6.3 \times 10^{-7}\,\text{m} ¦ 6.3 x 10^-7 m
10^{-8} ¦ a \sim 10^{-8}
8 \text{ minutes} ¦ 8 min
8\,\text{min} ¦ 480 \text{ s}
8 ¦ 8 \text{ min}
10 µm ¦ 1e-5 m
10\,\mu\text{m} ¦ 10^{-5}\,\mathrm{m}
5000\,\text{\AA} ¦ 500 nm
5000 Å ¦ 0.5\,\text{μm}
280 ¦ 280 MeV
0.28\,\text{GeV} ¦ 280 MeV
2\,\text{k}\Omega ¦ 2000\,\Omega
5 N ¦ 0.005\,\text{kN}
36 \text{ km/h} ¦ 10 \text{ meters per second}
3\,\text{J} ¦ 3\,\mathrm{kg\,m^2\,s^{-2}}
3\,\text{N}\cdot\text{m} ¦ 3 \text{ Nm}
8.3 \text{ J/(mol K)} ¦ 8.3\,\text{J}\,\text{mol}^{-1}\,\text{K}^{-1}
1\,\text{T} ¦ 10^4\,\text{gauss}
1\,\text{T} ¦ 10\,\text{kG}
1 \text{ AU} ¦ 149597870.7 \text{ km}
27^\circ\text{C} ¦ 300.15\,\text{K}
100 °C ¦ 212 °F
30^\circ ¦ 30^\circ C
10^3\,\text{s}^{-1} ¦ 1\,\text{kHz}
5 \text{ cm} ¦ 5 \text{ units}
3 \text{ hours} ¦ 3 \text{ hours per day}
\text{(b)} ¦ \text{(b) the spectrum of the electrons}
""")

DIFFERENT = table(r"""
\nabla \times E ¦ \nabla \cdot E
\nabla (fg) ¦ f \nabla g
\nabla^2 \phi ¦ \nabla \phi
\vec{a} \times \vec{b} ¦ \vec{b} \times \vec{a}
\hat{x}\hat{p} ¦ \hat{p}\hat{x}
\frac{\partial u}{\partial t} ¦ \frac{u}{t}
\langle x^2 \rangle ¦ \langle x \rangle^2
\dot{x} ¦ x
\hbar\omega ¦ h\omega
2\{x\} ¦ 2x
\frac{3}{4\pi} ¦ 3/4\pi
x^2 = 4 ¦ 4
x(x+1) = 6 ¦ 6
\ddot{x} = -kx ¦ \dot{x} = -kx
\frac{dy}{dx} = 2x ¦ y = 2x
\frac{a}{b} = 2 ¦ b/a = 2
y = 2t ¦ x = 2t
E_x = 2t ¦ E_y = 2t
v_{\max} = 2u ¦ v_{\min} = 2u
x = 3 ¦ x = 3, y = 5
E = 5 ¦ E = 5, E = 6
E_1 = 5 ¦ E_1 = 5, E_2 = 6
E = 5 ¦ E = 6, v = 5
E = 5 ¦ E = 5 \text{ or } v = 6
2a ¦ v = 2a = 3a = 4a
V = kq/r \text{ for } r > R ¦ V = kq/r \text{ for } r < R
y = 2x \text{ for } x > 0 ¦ y = 2x
x^2 + y^2 = 1 ¦ x^2 + y^2 = 1 \quad (x \neq 1)
2k \text{ where } k = a + 1 ¦ 2k \text{ where } k = a - 1
1 ¦ 1 \text{ if } x > 0, 2 \text{ if } x < 0
1 \text{ if } x > 0, 2 ¦ 1
n^2 ¦ n^2 \text{ for } n \text{ even}, 0 \text{ otherwise}
4 ¦ 4 \text{ (or maybe 5)}
4 ¦ 4 \text{ with 5}
4 ¦ x = 4. \text{ Or it is one more than that.}
4 ¦ x = 4. \text{ A second look at the sum gives } x = 5
4 ¦ x = 4 \text{ and it could just as well be } 5
x = 3 \text{ and the area of the triangle is } 5 ¦ 3
8 \text{ minutes} ¦ 8 \text{ sec}
10 µm ¦ 10 m
5 \text{ m/s} ¦ 5 \text{ m}
5 \text{ m/s} ¦ 5 \text{ km/h}
5 \text{ m/s} ¦ 5 \text{ m/s}^2
5 \text{ MeV} ¦ 5 \text{ meV}
5 \text{ N} ¦ 5 \text{ J}
5 \text{ Hz} ¦ 5 \text{ rad/s}
27^\circ\text{C} ¦ 27\,\text{K}
4:00 \text{ p.m.} ¦ 4:00 \text{ a.m.}
1000 ¦ 1 \text{ km}
2 ¦ 2 N
\frac{3}{2} ¦ \frac{3}{2} kT
\text{no} ¦ on
""")


def boxed(answer):
    return rf"So it is $\boxed{{{answer}}}$."


@pytest.mark.parametrize(("gold", "answer"), EQUAL)
def test_equal_values(gold, answer):
    assert score(boxed(answer), gold) == 1


@pytest.mark.parametrize(("gold", "answer"), DIFFERENT)
def test_different_values(gold, answer):
    assert score(boxed(answer), gold) == 0


IN_PROSE = table(r"""
36 km/h ¦ 10\,\text{m/s}
10 miles per hour, going north ¦ 10 \text{ mph}
9.8 m/s^2 ¦ 9.8\,\text{m/s}^2
9.8 m/s² ¦ 980\,\text{cm/s}^2
10 µm ¦ 1e-5 m
10 μm ¦ 1e-5 m
280 MeV ¦ 0.28\,\text{GeV}
8 min ¦ 8 minutes
6.3x10^-7 m ¦ 630\,\text{nm}
5 N ¦ 5\,\text{N}
2 kg m/s ¦ 2\,\text{N s}
""")


@pytest.mark.parametrize(("answer", "gold"), IN_PROSE)
def test_a_unit_is_read_in_prose(answer, gold):
    assert [score(f"The answer is {answer}.", each) for each in (gold, r"10\,\text{kg}")] == [1, 0]


@pytest.mark.parametrize(
    ("gold", "answer", "accepted"),
    [
        ("100", "102", 1),
        ("100", "97.9", 0),
        ("1.6e-19", r"1.602 \times 10^{-19}", 1),
        ("1e-30", "2e-30", 0),
        ("0", "0.001", 0),
        (r"\infty", "10^{99}", 0),
        (r"1\,\text{eV}", r"1.6 \times 10^{-19}\,\text{J}", 1),
        ("0.37 Q", "Q (1 - 423/673)", 1),
        ("(1, 2)", "(1.01, 1.99)", 1),
    ],
)
def test_tolerance_is_relative_and_off_by_default(gold, answer, accepted):
    assert [score(boxed(answer), gold), score(boxed(answer), gold, tolerance=0.02)] == [0, accepted]


def test_rounding_sees_the_digits_of_scientific_notation():
    answers = (r"6.7 \times 10^{-8}", "6.67e-8", "6.6e-8")
    assert [score(boxed(each), r"\frac{2}{3} \cdot 10^{-7}", rounding=True) for each in answers] == [1, 1, 0]


def test_the_questions_own_quantity_is_not_a_conversion():
    question, gold = "How many metres are there in 2 km?", r"2000 \text{ m}"
    assert [score(boxed(each), gold, question) for each in ("2 km", "2000 m", "200000 cm")] == [0, 1, 1]


@pytest.mark.parametrize(
    ("question", "gold", "answer", "accepted"),
    [
        ("Find the period.", r"T = 2\pi\sqrt{l/g}", r"\tau = 2\pi\sqrt{\frac{l}{g}}", 1),
        ("Light has the frequency $v$.", r"h\nu", "hv", 0),
        ("How far does it drift?", r"y = 2\,\text{m}", r"x = 2\,\text{m}", 1),
        ("Find $y$.", r"y = 2\,\text{m}", r"x = 2\,\text{m}", 0),
        ("Find the heat.", "C_p T", "C_v T", 0),
    ],
)
def test_only_a_name_that_the_question_does_not_give_may_differ(question, gold, answer, accepted):
    assert score(boxed(answer), gold, question) == accepted


def test_options_may_have_small_letters():
    question = "The energy is (a) 6 GeV (b) 3 GeV (c) 2 GeV"
    assert [score(boxed(each), "(b)", question) for each in ("B", "3000 MeV", "c")] == [1, 1, 0]
    assert score(boxed("B"), "b", "Compare f(a) with f(b).") == 0


PIECES = r"""\hbar \nabla \partial \dot \hat \vec \times \langle \rangle \approx \mu \Omega \frac \text{ \{ \} { } ( )
^ _ ' / - = > , ° 0 2 1e999 x E g m km MeV dB degC min per for where and \begin{aligned} \end{aligned} \\ &""".split()


@settings(derandomize=True, max_examples=300, deadline=None, database=None)
@given(st.sampled_from(EQUAL), st.lists(st.sampled_from(PIECES), max_size=3), st.integers(0, 40))
def test_no_completion_fails_a_sound_task(pair, pieces, at):
    gold, answer = pair
    assert score(boxed(" ".join([answer[:at], *pieces, answer[at:]])), gold, tolerance=0.01) in (0, 1)


@pytest.mark.slow
def test_pint_is_loaded_only_for_units_that_differ():
    program = """
import sys
from tests.server.rewards.math_cases import score
for answer, gold in (("5 cm", "5"), ("8 min", "8 minutes"), ("50%", "1/2"), ("8 min", "480 s")):
    print(score("Answer: " + answer, gold), "pint" in sys.modules)
"""
    output = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, check=True
    ).stdout
    assert output.splitlines() == ["1.0 False"] * 3 + ["1.0 True"]


def test_a_worker_can_convert_units_within_its_limits(service):
    assert service.scores("math", {"completion": boxed("10 µm"), "answer": "1e-5 m"}) == [1]


@pytest.mark.parametrize(
    ("prompt", "gold", "expected"),
    [
        ("It starts at speed $v_0$.", "m V_0^2", 1),
        ("It starts at speed $v_0$, in a potential $V_{0}$.", "m V_0^2", 0),
        ("It starts at speed $v_0$.", "m V_0 v_0", 0),
        ("It starts at speed $v_1$.", "m V_0^2", 0),
        (None, "m V_0^2", 0),
    ],
)
def test_a_gold_answer_may_write_the_questions_symbol_in_the_other_case(prompt, gold, expected):
    assert score(r"\boxed{m v_0^2}", gold, prompt) == expected
