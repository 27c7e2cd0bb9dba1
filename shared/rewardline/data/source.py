"""Where rows come from, and how to read them."""

import io
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, SerializerFunctionWrapHandler, field_validator, model_serializer, model_validator

from rewardline.internal.config import Section
from rewardline.internal.registry import unknown

Need = Literal["completion", "prompt", "task", "nothing"]
"""What each row must have. A `task` has a prompt, an answer or a completion, and keeps whichever it has."""

# Where a row has several names for one field, the earlier wins and the others go to `info`.
COLUMNS = {
    "prompt": ("prompt", "question", "problem", "messages"),
    "completion": ("completion", "response"),
    "answer": ("answer", "ground_truth", "solution", "label"),
    **{field: (field,) for field in ("id", "group", "finish_reason", "num_tokens", "token_ids", "info")},
}
TEXT_FIELDS = ("prompt", "completion", "answer")


class Source(Section):
    """A data set. A bare path or name is short for `path`."""

    path: Path
    """A file, a pattern such as `shards/*.parquet`, a folder, or a Hugging Face data set's name."""
    split: str | None = None
    """Of a data set that has several. In a JSON file, the key that holds the rows."""
    subset: str | None = None
    """Of a Hugging Face data set that has several."""
    columns: dict[str, str | None] = Field(default_factory=dict)
    """A field's column, such as `answer: reward_model.ground_truth`. `null` leaves the field empty."""
    encoding: str | None = None
    """Of text that is not UTF-8 and has no byte order mark."""
    delimiter: Annotated[str, Field(pattern=r'^[^"\r\n]$')] | None = None
    """Of a table. By default a comma, semicolon, tab or bar, whichever its header has."""
    quoted: bool = True
    """Whether a table's quotation marks enclose cells. If not, they are text."""

    def __str__(self) -> str:
        return f"{self.path} ({self.split})" if self.split else str(self.path)

    @model_validator(mode="before")
    @classmethod
    def _from_path(cls, data: Any) -> Any:
        if isinstance(data, dict) and "type" in data and "path" not in data:
            # An override such as `data.train.split=test` has put the bare path under `type`.
            return {"path" if key == "type" else key: value for key, value in data.items()}
        return {"path": data} if isinstance(data, str | Path) else data

    @model_serializer(mode="wrap")
    def _to_path(self, dump: SerializerFunctionWrapHandler) -> Any:
        return str(self.path) if self == Source(path=self.path) else dump(self)

    @field_validator("columns")
    @classmethod
    def _known_fields(cls, columns: dict[str, str | None]) -> dict[str, str | None]:
        for field in columns.keys() - COLUMNS.keys():
            raise ValueError(unknown("field", field, COLUMNS))
        return columns

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, encoding: str | None) -> str | None:
        try:
            io.TextIOWrapper(io.BytesIO(), encoding or "utf-8")
        except LookupError:
            raise ValueError(f"unknown encoding {encoding!r}; examples are cp1252, gbk and cp932") from None
        return encoding


def option(name: str, value: str) -> str:
    """How a message names one of these options, which both commands and configs have."""
    return f"--{name} {value} (in a config, `{'columns' if name == 'column' else name}`)"
