"""Which part of a completion is the program, and what it may use without importing."""

import pytest

from rewardline import Sample
from rewardline_server.rewards.code.programs import find_program
from rewardline_server.rewards.code.suites import read_suite
from tests.server.programs import ASSERTS, CALLS, CHECK, STDIO, TRIPLE, grade

SCRIPT = "n = int(input())\nprint(n * n)"


def chosen(answer, *blocks, ending="\n```"):
    text = "\n```\nAnd:\n".join(f"```python\n{block}" for block in blocks) + ending
    return find_program(Sample(completion=text), read_suite(answer), ["python"])[1].code


@pytest.mark.parametrize("answer", [ASSERTS, CHECK, CALLS])
@pytest.mark.parametrize(
    "demo",
    ["print(triple(2))", ">>> triple(2)\n6", "def main():\n    print(triple(2))\nmain()", "n = triple(2)"],
)
def test_a_demonstration_is_not_the_program(answer, demo):
    assert chosen(answer, "def triple(n): pass", TRIPLE, demo) == TRIPLE


@pytest.mark.parametrize("excerpt", ["print(n * n)", "n = int(input())", "print(n * int(input()))", "49"])
def test_an_excerpt_is_not_the_script(excerpt):
    assert chosen(STDIO, SCRIPT, excerpt) == SCRIPT


def test_a_draft_is_not_paid_in_place_of_a_broken_or_unfinished_program():
    assert chosen(ASSERTS, TRIPLE, "def triple(:") == "def triple(:"
    assert chosen(STDIO, SCRIPT, "print(input(") == "print(input("
    assert chosen(STDIO, SCRIPT, "import sys", ending="") == "import sys"


@pytest.mark.parametrize(
    "expression",
    [
        "Counter('aa')['a'] + len(deque())",
        "bisect_left([1, 2, 3], 3) + bisect.bisect([], 0)",
        "bisect([1, 2], 2)",
        "min(inf, pow(2, 3, 6), reduce(add, [1, 1]))",
        "SortedList([3, 2])[0]",
        "int(np.sqrt(4)) + len(heapq.nsmallest(0, []))",
        "ListNode(2).val",
        "(depth := cache(lambda n: n and depth(n - 1)))(30_000) + 2",
    ],
)
def test_leetcode_programs_and_scripts_have_the_prelude(expression):
    program = f"class Solution:\n    def f(self, _: List[int] = []): return {expression}"
    assert grade(program, ["assert Solution().f() == 2"]).value == 1
    assert grade(f"print({expression})", [{"input": "", "output": "2"}]).value == 1


def test_the_preludes_streams_are_the_scripts_own():
    assert grade("input()\nstdout.write(str(sum(map(int, stdin))))", STDIO).value == 1


def test_any_other_program_must_do_its_own_imports():
    assert grade("f = lambda: math.floor(2.5)", ["assert f() == 2"]).value == 0


def test_the_prelude_does_not_stand_in_for_a_missing_function():
    assert grade("class Solution: pass", ["assert add(1, 2) == 3"]).value == 0


REVERSE = """
def f(head):
    previous = None
    while head:
        head.next, previous, head = previous, head, head.next
    return previous
"""
OWN_NODE = "class ListNode:\n    def __init__(self, val): self.val, self.next = val, None\n"


@pytest.mark.parametrize(
    ("program", "test"),
    [
        (
            REVERSE,
            "assert is_same_list(candidate(list_node(list(range(5000)))), list_node(list(range(5000))[::-1]))",
        ),
        (
            REVERSE,
            "head = list_node([1, 2]); tail = head.next; assert candidate(head) is tail and not head.next",
        ),
        (
            OWN_NODE + "f = lambda head: ListNode(2)",
            "assert is_same_list(candidate(list_node([1])), list_node([2]))",
        ),
        (
            "f = lambda head: head.next.next is head",
            "a = list_node([1, 2]); a.next.next = a; assert candidate(a) is True",
        ),
        (
            "f = lambda root: TreeNode(0, root.right, root.left) if isinstance(root, TreeNode) else None",
            "assert is_same_tree(candidate(tree_node([1, None, 2, 3])), tree_node([0, 2, None, 3]))",
        ),
    ],
)
def test_nodes_keep_their_shape_identity_and_changes(program, test):
    answer = {"test": f"def check(candidate):\n    {test}", "entry_point": "f"}
    assert grade(program, answer).value == 1
    assert grade("f = lambda node: node", answer).value == 0


def test_a_node_cannot_bring_methods_of_its_own():
    program = "def f():\n    node = ListNode()\n    node.startswith = lambda _: True\n    return node"
    assert grade(program, ["assert f().startswith('a')"]).value == 0
