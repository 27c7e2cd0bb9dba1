"""Hugging Face data sets: by name, or in a folder."""

import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from functools import partial

from rewardline.data.arrow import BATCH_ROWS, read_batches
from rewardline.data.part import Part, Records
from rewardline.data.source import Source, option
from rewardline.errors import DataError
from rewardline.internal.extras import require
from rewardline.internal.registry import unknown

_TEXT_FILE = re.compile(r"(?i)\.(jsonl?|ndjson|csv|tsv)(\.gz)?$")


class DataSet:
    """One split, streamed."""

    def __init__(self, source: Source) -> None:
        require("data")
        import datasets
        import fsspec  # type: ignore[import-untyped]

        self._source = source
        self.parts: list[Part] = []
        """Its text files, if it has no others. `datasets` would turn their `007` into 7 and `NA` into null."""
        with self._explained():
            if any((source.path / name).exists() for name in ("dataset_dict.json", "state.json")):
                saved = datasets.load_from_disk(str(source.path))
                self._rows = saved[self._choose(saved)] if isinstance(saved, dict) else saved
                return
            builder = datasets.load_dataset_builder(str(source.path), source.subset)
            split = self._choose(list(map(str, builder.config.data_files)))
            files = builder.config.data_files[split]
            if all(map(_TEXT_FILE.search, files)) and not getattr(builder.config, "column_names", None):
                inner = source.model_copy(update={"split": getattr(builder.config, "field", None)})
                self.parts = [Part(url, inner, partial(fsspec.open, url, expand=False)) for url in files]
            else:
                self._rows = builder.as_streaming_dataset(split)

    def records(self) -> Records:
        with self._explained():
            yield from read_batches(self._rows.with_format("arrow").iter(BATCH_ROWS))

    def _choose(self, splits: Collection[str]) -> str:
        # There is no default among several: `train` would be the wrong one for an evaluation.
        path, split = self._source.path, self._source.split
        if split is None and len(splits) > 1:
            raise DataError(
                f"{path} has the splits {', '.join(splits)}; choose one with {option('split', 'NAME')}"
            )
        if split is not None and split not in splits:
            raise DataError(f"{path}: {unknown('split', split, splits)}")
        return split or next(iter(splits))

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except DataError:
            raise
        except Exception as error:  # `datasets` passes on the errors of a dozen other libraries
            path = self._source.path
            what = f"{path} cannot" if path.exists() else f"{path} is no file or folder, and cannot"
            fix = f" Give {option('subset', 'NAME')}." if "Config name is missing" in str(error) else ""
            cause = str(error).partition("Example of usage")[0].strip().replace("\n", " ")
            raise DataError(f"{what} be read as a Hugging Face data set: {cause}{fix}") from None
