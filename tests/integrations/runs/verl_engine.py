"""Stands in for verl's vLLM client. Ray's workers import it, so it is not in the test's own file."""

from verl.workers.rollout.replica import TokenOutput

from tests.integrations import policy


class ScriptedEngine:
    async def generate(self, prompt_ids, **_):
        tokenizer = policy.build_tokenizer(policy.OPENING_TEMPLATE)
        ids = tokenizer.encode(policy.reply_to(tokenizer.decode(prompt_ids)))
        steps = dict.fromkeys(["global_steps", "min_global_steps", "max_global_steps"], 0)
        return TokenOutput(token_ids=ids, log_probs=[-1.0] * len(ids), extra_fields=steps)
