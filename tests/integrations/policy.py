"""A tiny real model for frameworks to load, and a script that stands in for what a trained one would write."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

END = "<|im_end|>"
CHATML = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\nOPENING{% endif %}"
)
OPENING_TEMPLATE, PLAIN_TEMPLATE = CHATML.replace("OPENING", "<think>\n"), CHATML.replace("OPENING", "")

FINISHED = "six times seven</think><answer>42</answer>"
CUT_OFF = "Maybe it's \\boxed{42}. Wait, no, let me think it through once more"
REPLIES = {"Finish.": FINISHED + END, "Ramble.": CUT_OFF}
"""The reply to each question, under a template that opens the reasoning. The gold answer is 42."""


def reply_to(prompt):
    return next(reply for question, reply in REPLIES.items() if question in prompt)


def build_tokenizer(template, special=()):
    """One token for each byte, so that a text's length is its number of tokens."""
    from tokenizers import Tokenizer, decoders, models, pre_tokenizers
    from transformers import PreTrainedTokenizerFast

    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    core = Tokenizer(models.BPE({byte: at for at, byte in enumerate(alphabet)}, []))
    core.pre_tokenizer, core.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=core, eos_token=END, pad_token="<|endoftext|>")
    tokenizer.add_tokens(["<|im_start|>", *special], special_tokens=True)
    tokenizer.chat_template = template
    return tokenizer


def build_model(tokenizer):
    from tests.trainer import tiny

    ids = {
        "eos_token_id": tokenizer.eos_token_id,
        "pad_token_id": tokenizer.pad_token_id,
        "bos_token_id": None,
    }
    return tiny.build("qwen2", vocab_size=len(tokenizer), max_position_embeddings=4096, **ids)


def save_model(folder, template):
    tokenizer = build_tokenizer(template)
    tokenizer.save_pretrained(folder)
    build_model(tokenizer).save_pretrained(folder)
    return folder


@contextmanager
def serve_replies(tokenizer=None):
    """An OpenAI-compatible endpoint on loopback. With a tokenizer, it also completes token ids as vLLM does."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.answer({"object": "list", "data": [{"id": "policy", "object": "model"}]})

        def do_POST(self):
            request = json.loads(self.rfile.read(int(self.headers["content-length"])))
            choice = chat_choice(request) if "messages" in request else token_choice(request, tokenizer)
            self.answer(
                {
                    "id": "reply",
                    "object": "chat.completion",
                    "created": 0,
                    "model": "policy",
                    "choices": [choice | {"index": index} for index in range(request.get("n") or 1)],
                    "usage": {"prompt_tokens": 9, "completion_tokens": 3, "total_tokens": 12},
                }
            )

        def answer(self, body):
            data = json.dumps(body).encode()
            self.send_response(200)
            self.send_header("content-type", "application/json")
            self.send_header("content-length", str(len(data)))
            self.end_headers()
            self.wfile.write(data)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def chat_choice(request):
    reply = reply_to(json.dumps(request["messages"]))
    message = {"role": "assistant", "content": reply.removesuffix(END)}
    return {"message": message, "finish_reason": "stop" if reply.endswith(END) else "length"}


def token_choice(request, tokenizer):
    ids = tokenizer.encode(reply_to(tokenizer.decode(request["prompt"])))
    return {"token_ids": ids, "logprobs": {"token_logprobs": [-1.0] * len(ids)}}
