"""JavaScript. Tests that are source run after the program, in its process."""

import json
import re
from string import Template

from rewardline import InvalidTask
from rewardline_server.rewards.code.languages import starter
from rewardline_server.rewards.code.languages.language import BROKEN_TESTS, Harness, Language
from rewardline_server.rewards.code.suites import Suite
from rewardline_server.sandbox.toolchains import find_node

_DEFINITION = re.compile(r"^ ?(?:async +)?(?:function[ *]+|(?:const|let|var|class) +)([\w$]+)", re.MULTILINE)
_IS_MODULE = re.compile(r"""^(?:import\s*[\w{*"']|export\s)""", re.MULTILINE)
_TEST_FUNCTION = re.compile(
    r"^(?:async +)?(?:function +(?=\w+ *\(\))|const +(?=\w+ *= *(?:async *)?\(\)))(test\w*)", re.MULTILINE
)
_FRAMEWORK = re.compile(r"^\s*(describe|it|test|expect)\(", re.MULTILINE)

_HARNESS = Template(r"""
const assert = require("assert"), vm = require("vm"), { promiseHooks } = require("v8");
const { ftruncateSync, readFileSync, writeSync } = require("fs");
const [token, encoded] = readFileSync(0, "utf8").split("\n"), source = JSON.parse(encoded);
ftruncateSync(0);

let failed = false, pending = 0;
const fail = (error) => {
    failed = true;
    writeSync(2, "\n" + (error instanceof Error ? error.name + ": " + error.message : "Error: " + error) + "\n");
    process.exit(1);
};
const finish = () => failed || [].toJSON || writeSync(1, token);
process.on("uncaughtException", fail).on("unhandledRejection", fail);

// The program can neither replace nor hide what the tests judge with.
console.assert = (holds, message) => {
    if (!holds || [].toJSON) fail(new assert.AssertionError({ message: String(message ?? "console.assert failed") }));
};
const lock = (owner, names) => names.forEach((name) => {
    const value = owner[name], fixed = { value, writable: false, configurable: false };
    if (typeof value === "function") Object.defineProperty(owner, name, fixed);
});
lock(console, ["assert"]);
for (const owner of [assert, assert.strict, JSON, Math, Object, Array, Number]) {
    lock(owner, Object.getOwnPropertyNames(owner).filter((name) => !/^(random|caller|arguments)$$/.test(name)));
}
const exit = (code) => (code || finish(), process.exit(code));
const ownProcess = new Proxy(process, { get: (target, name) => (name === "exit" ? exit : target[name]) });
const names = { Array, JSON, Math, Number, Object, String, assert, console, module, require, process: ownProcess };
let tests;
try {
    tests = vm.compileFunction("return () => {" + source + "\n}", Object.keys(names))(...Object.values(names));
} catch (error) {
    writeSync(2, "$broken_tests: " + error);
    process.exit(1);
}

Object.assign(globalThis, { require, module: { exports: {} }, exports: {} });
vm.runInThisContext($program, "program.js");
// Node exits quietly when all that is left is a promise that nothing will settle.
if (/\bawait\b|\.then\(/.test(source) && !source.includes("node:test")) {
    promiseHooks.createHook({ init: () => pending++, settled: () => pending-- });
}
try {
    tests();
    process.on("beforeExit", () => pending > 0 || finish());
} catch (error) {
    fail(error);
}
""")


def _add_tests(program: str, suite: Suite) -> Harness:
    program = starter.complete(suite.starter_code, program, _DEFINITION)
    source = _HARNESS.substitute(program=json.dumps(program), broken_tests=BROKEN_TESTS)
    tests = ["\n".join([*suite.setup, _runnable(test)]) for test in suite.sources]
    return Harness(source, list(map(json.dumps, tests)))


def _runnable(tests: str) -> str:
    """A test function that is never called would pass every program, so it is called."""
    code = starter.without_text(tests)
    words = re.findall(r"[\w$]+", code)
    for name in _FRAMEWORK.findall(code):
        if not re.search(rf"\b(function|const|let|var)\b[^=(;]*\b{name}\b", code):
            raise InvalidTask(
                f"the tests call `{name}`, which needs a test framework; use `assert` or `node:test`"
            )
    uncalled = [name for name in _TEST_FUNCTION.findall(code) if words.count(name) == 1]
    return starter.without_closing_brace(tests) + "".join(f"\n;{name}()" for name in uncalled)


JAVASCRIPT = Language(
    command="node",
    find_toolchain=find_node,
    file_name=lambda source: "program.mjs" if _IS_MODULE.search(source) else "program.cjs",
    script=re.compile(r"\b(stdin|readFileSync|readline)\b"),
    definition=_DEFINITION,
    add_tests=_add_tests,
    prints_one="console.log(1)",
)
