"""The OpenAPI description of `POST /score`, whose body the route parses itself for speed."""

from typing import Any

from fastapi import FastAPI

from rewardline._schema import ScoreRequest

_REFERENCE = "#/components/schemas/{model}"

EXAMPLES = {
    "math": {
        "summary": "A math answer, with a small bonus for format",
        "value": {
            "rewards": ["math", {"type": "format", "weight": 0.2}],
            "samples": [
                {"id": "a", "prompt": "What is 8*9?", "completion": "It is \\boxed{72}.", "answer": "72"}
            ],
        },
    },
    "environment": {
        "summary": "A conversation, with its environment's own reward",
        "value": {
            "rewards": ["environment", {"type": "exact_match", "ignore_case": True}],
            "samples": [
                {
                    "prompt": [{"role": "user", "content": "What is the capital of France?"}],
                    "completion": [{"role": "assistant", "content": "paris"}],
                    "answer": "Paris",
                    "info": {"total_reward": 0.5},
                }
            ],
        },
    },
}

SCORE_BODY = {
    "requestBody": {
        "required": True,
        "content": {
            "application/json": {
                "schema": {"$ref": _REFERENCE.format(model="ScoreRequest")},
                "examples": EXAMPLES,
            }
        },
    }
}


def add_request_schemas(app: FastAPI) -> None:
    generate = app.openapi

    def openapi() -> dict[str, Any]:
        document = generate()
        request = ScoreRequest.model_json_schema(ref_template=_REFERENCE)
        schemas = request.pop("$defs") | {"ScoreRequest": request}
        schemas["RewardSpec"] = {"anyOf": [{"type": "string"}, schemas["RewardSpec"]]}
        document["components"]["schemas"] |= schemas
        return document

    app.openapi = openapi  # type: ignore[method-assign]
