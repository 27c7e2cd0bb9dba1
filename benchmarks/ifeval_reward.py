"""`ifeval`'s agreement with the labels of IFEval's own checker, instruction by instruction."""

from common import data_folder, fresh_service, read, samples

rows = read(data_folder(__doc__) / "ifeval.jsonl")
with fresh_service() as client:
    for mode in ("strict", "loose"):
        results = client.score(samples(rows), [{"type": "ifeval", "loose": mode == "loose"}]).results
        agreed = [
            ours == label
            for row, result in zip(rows, results, strict=True)
            for ours, label in zip(result.components["ifeval"].details["followed"], row[mode], strict=True)
        ]
        print(f"{mode}: {sum(agreed)} of {len(agreed)}")
