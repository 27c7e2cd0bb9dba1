# A working example for each type of reward: a sample, and any parameters that show the reward off.

math:
  sample: &math
    prompt: What is 8*9?
    completion: '8*9 = 72, so the answer is \boxed{72}.'
    answer: "72"
code:
  params: {fraction: true}
  sample:
    prompt: Write is_leap(year).
    completion: "```python\ndef is_leap(year):\n    return year % 4 == 0\n```"
    answer:
      - assert is_leap(2024) == True
      - assert is_leap(2023) == False
      - assert is_leap(1900) == False
      - assert is_leap(2000) == True
exact_match:
  params: {ignore_case: true}
  sample: {prompt: "What is the capital of France?", completion: <answer>paris</answer>, answer: Paris}
f1:
  sample: {prompt: "What did Gustave Eiffel build?", completion: the iron tower, answer: Eiffel Tower}
multiple_choice:
  sample:
    prompt: "Which is a prime?\nA. 21\nB. 23\nC. 25"
    completion: 21 and 25 have factors, so the answer is (B).
    answer: B
regex:
  params: {pattern: '\d{4}-\d\d-\d\d', full_match: true}
  sample: {prompt: Give the date of the first Moon landing in ISO form., completion: "1969-07-20"}
json_schema:
  sample:
    prompt: Describe a person in JSON.
    completion: '{"name": "Ada", "age": 36}'
    answer: {required: [name, age], properties: {age: {type: integer}}}
sql:
  sample:
    prompt: Who is over 30?
    completion: "```sql\nSELECT name FROM people WHERE age > 30\n```"
    answer:
      query: SELECT name FROM people WHERE age >= 31
      setup: CREATE TABLE people (name, age); INSERT INTO people VALUES ('Ada', 36), ('Max', 30), ('Sam', 41);
reasoning_gym:
  sample:
    prompt: Make 10 from 2, 3 and 4, using each once.
    completion: <answer>3*4 - 2</answer>
    answer: 2*3 + 4
    info: {metadata: {source_dataset: countdown, numbers: [2, 3, 4], target: 10}}
tool_call:
  sample:
    prompt: What is the weather in Oslo?
    completion: '<tool_call>{"name": "weather", "arguments": {"city": "Oslo"}}</tool_call>'
    answer: {name: weather, arguments: {city: Oslo}}
ifeval:
  sample:
    prompt: Describe the sea in lower case, without commas.
    completion: wide and grey and never still.
    answer: {instruction_id_list: ["punctuation:no_comma", "change_case:english_lowercase"]}
format:
  sample: &tagged
    prompt: What is 6*7?
    completion: <think>Six sevens are 42.</think><answer>42</answer>
    answer: "42"
length:
  params: {max_tokens: 100, buffer: 20}
  sample: {<<: *math, num_tokens: 90}
cosine_length:
  params: {max_tokens: 100}
  sample: {<<: *math, num_tokens: 50}
repetition:
  sample: {prompt: "Is 91 a prime?", completion: Let me check again. Let me check again. Let me check again.}
reasoning_steps:
  sample: {prompt: Average 4 and 10., completion: "1. Add them: 14.\n2. Halve that: 7."}
environment:
  sample: {prompt: Open the door., completion: turn the key, info: {total_reward: 0.5}}
tool_use:
  sample: &episode
    prompt: A crate holds 24 boxes of 17 pens, and 58 pens are sold. How many are left?
    completion:
      - role: assistant
        content: First the pens in the crate.
        tool_calls: [{id: "1", type: function, function: {name: calculator, arguments: {expression: 24 * 17}}}]
      - {role: tool, tool_call_id: "1", content: "408"}
      - role: assistant
        tool_calls: [{id: "2", type: function, function: {name: calculator, arguments: {expression: 408 - 58}}}]
      - {role: tool, tool_call_id: "2", content: "350"}
      - {role: assistant, content: 'There are \boxed{350} left.'}
    answer: "350"

judge: {sample: *math}
reward_model: {sample: *math}
similarity:
  sample: {prompt: "Why is the sky blue?", completion: Air scatters blue light most., answer: Blue light is scattered more.}

sum: {params: {rewards: [math, {type: format, weight: 0.2}]}, sample: *tagged}
min: {params: {rewards: [math, format]}, sample: *tagged}
max: {params: {rewards: [exact_match, math]}, sample: *math}
scale: {params: {rewards: [math], factor: 3, offset: -1}, sample: *math}
clip: {params: {rewards: [math, format], high: 1.5}, sample: *tagged}
gate: {params: {rewards: [format, math]}, sample: *tagged}
fallback: {params: {rewards: [exact_match, {type: math, weight: 0.5}]}, sample: *math}

# No reward can have this name.
an episode:
  rewards: [math, {type: tool_use, weight: 0.1}]
  sample: *episode
