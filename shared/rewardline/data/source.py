"""Where rows come from, and how to read them."""

import io
import re
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, SerializerFunctionWrapHandler, field_validator, model_serializer, model_validator

from rewardline.internal.config import Section
from rewardline.internal.registry import unknown

Need = Literal["completion", "prompt", "task", "nothing"]
"""What each row must have. A `task` has a prompt, an answer or a completion, and keeps whichever it has."""

GOLD_COLUMNS = (
    *("final_answer", "golden_answer", "gold_answer", "correct_answer", "reference_answer"),
    *("answer_key", "answerkey", "target", "gold"),
)
"""Names for the answer among which none has a better claim than another."""
LAST_RESORTS = ("solution", "label")
"""Names that may also mean a worked solution, or a verdict on the completion."""

# Where a row has several names for one field, the first that is filled wins and the others go to `info`.
COLUMNS = {
    "prompt": ("prompt", "question", "problem", "messages"),
    "completion": ("completion", "response"),
    "answer": ("answer", "ground_truth", *GOLD_COLUMNS, *LAST_RESORTS),
    **{field: (field,) for field in ("id", "group", "finish_reason", "reasoning_opened")},
    **{field: (field,) for field in ("num_tokens", "token_ids", "info")},
}
TEXT_FIELDS = ("prompt", "completion", "answer")


class Source(Section):
    """A data set. A bare path or name is short for `path`."""

    path: Path
    """A file, a pattern such as `shards/*.parquet`, a folder, or a Hugging Face data set's name."""
    split: str | None = None
    """The split of a data set, the sheet of a workbook, or the key that holds a JSON file's rows."""
    subset: str | None = None
    """The subset of a Hugging Face data set."""
    columns: dict[str, str | None] = Field(default_factory=dict)
    """A field's column, such as `answer: reward_model.ground_truth`. `null` leaves the field empty."""
    encoding: str | None = None
    """The code page of a text that is not Unicode."""
    delimiter: Annotated[str, Field(pattern=r'^[^"\r\n]$')] | None = None
    """A table's delimiter. By default a comma, semicolon, tab or bar, whichever its header has."""
    decimal: Literal["point", "comma"] | None = None
    """A table's decimal mark. It is needed only if the answers leave it in doubt."""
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


def name_of_file(path: Path) -> str:
    """What a source in a mixture is called, unless it is given a name."""
    return re.sub(r"[^\w.-]+", "_", path.name.partition(".")[0]) or "data"


def option(name: str, value: str) -> str:
    """How a message names one of these options, which both commands and configs have."""
    return f"--{name} {value} (in a config, `{'columns' if name == 'column' else name}`)"
