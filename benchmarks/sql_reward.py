"""`sql` through the service, against a plain loop over sqlite3, on groups of eight."""

import random
import re
import sqlite3
import tempfile
import time
from contextlib import closing, suppress
from pathlib import Path

from common import Row, data_folder, read, uncached_service

from rewardline import Client

GROUP, ROUNDS = 8, 3


def plain_loop(samples: list[Row], folder: Path) -> None:
    """As BIRD's scorer and SkyRL's do: for each sample, connect, run both queries, and compare sets."""
    for sample in samples:
        name = sample["info"]["db_id"]
        query = re.search(r"```sql\n(.*)```", sample["completion"], re.DOTALL)[1]
        with closing(sqlite3.connect(f"file:{folder}/{name}/{name}.sqlite?mode=ro", uri=True)) as connection:
            connection.text_factory = bytes
            with suppress(sqlite3.Error):
                sample["is_right"] = set(connection.execute(query)) == set(
                    connection.execute(sample["answer"])
                )


def compare(title: str, rows: list[Row], folder: Path) -> None:
    # A remark makes each completion of a group different, so that the service cannot score them as one.
    samples = [
        {"completion": f"Try {at}.\n{row['completion']}", "answer": row["gold"], "info": {"db_id": row["db"]}}
        for row in rows
        for at in range(GROUP)
    ]
    ours, theirs = [], []
    with (
        uncached_service(rewards={"sql": {"type": "sql", "databases": str(folder)}}) as url,
        Client(url) as client,
    ):
        client.score(samples[-GROUP:], ["sql"])
        for _ in range(ROUNDS):
            start = time.perf_counter()
            client.score(samples, ["sql"])
            middle = time.perf_counter()
            plain_loop([dict(sample) for sample in samples], folder)
            ours.append(middle - start)
            theirs.append(time.perf_counter() - middle)
    rates = f"{len(samples) / min(ours):.0f} samples/s against {len(samples) / min(theirs):.0f}"
    print(f"{title}: {rates}, {min(theirs) / min(ours):.2f} times")


def large_tasks(folder: Path) -> list[Row]:
    """More gold queries than a worker keeps, so that every round runs each of them again."""
    (folder / "shop").mkdir()
    draw = random.Random(0).randrange
    with closing(sqlite3.connect(folder / "shop/shop.sqlite")) as connection, connection:
        connection.execute("create table orders (customer, item, price)")
        connection.executemany(
            "insert into orders values (?, ?, ?)",
            ((draw(1000), draw(50), draw(9999) / 100) for _ in range(100_000)),
        )
    query = "select customer, {}(price) from orders where item = {} group by customer"
    return [
        {
            "db": "shop",
            "gold": query.format("sum", item),
            "completion": f"```sql\n{query.format(given, item)}\n```",
        }
        for item, given in enumerate(["total", "max"] * 20)
    ]


def main() -> None:
    published = data_folder(__doc__).resolve() / "published"
    compare("Spider", read(published / "spider.jsonl"), published / "spider_databases")
    with tempfile.TemporaryDirectory() as folder:
        compare("A table of 100,000 rows", large_tasks(Path(folder)), Path(folder))


if __name__ == "__main__":
    main()
