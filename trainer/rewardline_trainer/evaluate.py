"""`rewardline eval`: sample and score `data.eval`, without training."""

import json
import math
import sys
from collections.abc import Iterable, Sequence
from contextlib import ExitStack, redirect_stdout
from pathlib import Path
from statistics import stdev
from typing import Any

from rich.console import Console
from rich.table import Table

from rewardline import ConfigError
from rewardline.data.writer import check_destination, write_records
from rewardline.internal.config import load_config
from rewardline.internal.validation import within
from rewardline.runs.format import RunInfo
from rewardline_torch.devices import pick_dtype
from rewardline_trainer.config import DataConfig, DataSource, Sources, TrainConfig
from rewardline_trainer.distributed import Ranks, join_ranks
from rewardline_trainer.failures import TO_GENERATE, memory_errors
from rewardline_trainer.generation.choice import runs_vllm_in_process
from rewardline_trainer.model.loading import load_model
from rewardline_trainer.model.policy import Policy
from rewardline_trainer.rollout.evaluation import Evaluation, evaluate, pass_at, sample_counts
from rewardline_trainer.rollout.rollouts import Group, by_source, flatten, mean
from rewardline_trainer.rollout.setup import RolloutSetup
from rewardline_trainer.run.folder import OutputFolder
from rewardline_trainer.run.guards import Guards
from rewardline_trainer.run.output import as_saved
from rewardline_trainer.run.preflight import check_rewards
from rewardline_trainer.run.progress import console
from rewardline_trainer.run.resume import check_for_masked_secrets


class EvalData(DataConfig):
    train: Sources | None = None  # type: ignore[assignment]


class EvalOnlyConfig(TrainConfig):
    """A run's config, in which `data.train` and `output` are optional."""

    data: EvalData
    output: Path = Path("eval")

    @property
    def train_sources(self) -> list[DataSource]:
        return []


def run(
    path: Path,
    overrides: Sequence[str],
    as_json: bool,
    output: Path,
    rows: Path | None,
    between: tuple[float, float] | None,
    save: Path | None = None,
) -> None:
    config = load_config(EvalOnlyConfig, path, overrides)
    _check_options(config, output, rows, between)
    check_for_masked_secrets(config)
    # Standard output is kept for the result, whatever a library prints.
    with within(file=path), redirect_stdout(sys.stderr), ExitStack() as stack:
        ranks = stack.enter_context(join_ranks(config.device))
        console.quiet = ranks.rank > 0
        if save:
            ranks.first(lambda: _reserve(OutputFolder(save), stack))
        evaluation = _sample_and_score(config, ranks, stack, save)
        if ranks.rank > 0:
            return
        write_records([_prompt_line(group) for group in evaluation.groups], output)
        console.print(f"Each prompt's pass rate is in {output}")
        if rows and between:
            kept = [
                group[0].prompt.record
                for group in evaluation.groups
                if _is_between(pass_at(1, group), *between)
            ]
            write_records(kept, rows)
            console.print(f"{len(kept)} of {len(evaluation.groups)} rows are in {rows}")
    sources = _summarise(evaluation, config)
    if as_json:
        print(json.dumps({"model": config.model, "samples": config.eval.samples, "sources": sources}))
    else:
        _print_table(sources)


def _check_options(
    config: TrainConfig, output: Path, rows: Path | None, between: tuple[float, float] | None
) -> None:
    if not config.eval_sources:
        raise ConfigError("there is nothing to evaluate; name a data set", "data.eval")
    if (rows is None) != (between is None):
        raise ConfigError("--rows and --between go together")
    if between and not 0 <= between[0] <= between[1] <= 1:
        raise ConfigError("takes two pass rates from 0 to 1, the lower first", "--between")
    inputs = {source.path.resolve() for source in config.eval_sources}
    for destination in filter(None, (output, rows)):
        check_destination(destination)
        if destination.resolve() in inputs:
            raise ConfigError(f"{destination} would be overwritten while it is in use; choose another name")
        inputs.add(destination.resolve())


def _reserve(folder: OutputFolder, stack: ExitStack) -> None:
    if folder.path.is_dir() and any(folder.path.iterdir()):
        raise ConfigError(f"{folder.path} is not empty; choose another folder", "--save")
    stack.enter_context(folder.locked())


def _save(
    folder: OutputFolder, evaluation: Evaluation, step: int, config: TrainConfig, fingerprint: str
) -> None:
    folder.begin(config, RunInfo(fingerprint=fingerprint), None)
    folder.files.write_rollouts("eval", step, (as_saved(each, step) for each in flatten(evaluation.groups)))
    folder.files.log(step, {f"eval/{name}": value for name, value in evaluation.metrics.items()})
    console.print(f"The completions are in {folder.path}")


def _sample_and_score(config: TrainConfig, ranks: Ranks, stack: ExitStack, save: Path | None) -> Evaluation:
    folder, adapter = Path(config.model), None
    if (folder / "adapter_config.json").exists():
        base = json.loads((folder / "adapter_config.json").read_bytes())["base_model_name_or_path"]
        config, adapter = config.model_copy(update={"model": base}), folder
    with memory_errors("evaluating", TO_GENERATE):
        setup = RolloutSetup(config, ranks, stack, console.print)
        ranks.first(lambda: check_rewards(config, setup))
        vllm_loads_model = runs_vllm_in_process(config, ranks) and adapter is None
        collector = setup.collector(None if vllm_loads_model else _frozen_policy(config, adapter, ranks))
        collector.generator.update_weights()
        step = _step_of(folder, config)
        evaluation = evaluate(setup.eval_prompts, collector, step)
    if save and ranks.rank == 0:
        _save(OutputFolder(save), evaluation, step, config, setup.service.fingerprint)
    Guards(config, ranks).check_evaluation(evaluation.groups)
    return evaluation


def _frozen_policy(config: TrainConfig, adapter_folder: Path | None, ranks: Ranks) -> Policy:
    """Frozen layers are kept in the compute dtype, so that the generator can share them."""
    model, adapter = load_model(config.model), None
    if adapter_folder:
        from rewardline_trainer.model.lora import Adapter  # peft takes seconds to import

        adapter = Adapter.from_folder(model, adapter_folder)
    dtype = pick_dtype(config.dtype, ranks.device)
    return Policy(
        model.requires_grad_(False), dtype, ranks, adapter=adapter, share_prefixes=config.share_prefixes
    )


def _step_of(model: Path, config: TrainConfig) -> int:
    """The step to tell the rewards, so that a run's own evaluation is reproduced."""
    if (state := model / "state.json").is_file():
        return int(json.loads(state.read_bytes())["step"])
    return config.steps if "final" in model.parts[-2:] else 0


def _prompt_line(group: Group) -> dict[str, Any]:
    prompt, scores = group[0].prompt, [rollout.result.score for rollout in group]
    return {
        "source": prompt.source.label,
        "row": prompt.row + 1,
        "id": prompt.sample.id,
        "pass_rate": pass_at(1, group),
        "reward": mean(scores),
        "scores": scores,
        "prompt": prompt.sample.prompt,
    }


def _is_between(rate: float | None, low: float, high: float) -> bool:
    return rate is not None and low <= round(rate, 12) <= high


def _summarise(evaluation: Evaluation, config: TrainConfig) -> dict[str, dict[str, Any]]:
    named = by_source(evaluation.groups)
    sources = {}
    for name, groups in (named or {config.eval_sources[0].label: evaluation.groups}).items():
        prefix, counts = f"source/{name}/" if named else "", sample_counts(config.eval.samples)
        metrics = {
            key.removeprefix(prefix): value
            for key, value in evaluation.metrics.items()
            if key.startswith(prefix)
        }
        rewards = [mean(rollout.result.score for rollout in group) for group in groups]
        sources[name] = {
            "prompts": len(groups),
            "reward": metrics["reward"],
            "reward_standard_error": _standard_error(rewards),
            "pass_at": {str(k): metrics[f"pass@{k}"] for k in counts},
            "pass_at_standard_error": {
                str(k): _standard_error(pass_at(k, group) for group in groups) for k in counts
            },
            "metrics": metrics,
        }
    return sources


def _standard_error(by_prompt: Iterable[float | None]) -> float | None:
    """Over prompts, because the samples of one prompt are not independent."""
    known = [value for value in by_prompt if value is not None]
    return stdev(known) / math.sqrt(len(known)) if len(known) > 1 else None


def _print_table(sources: dict[str, dict[str, Any]]) -> None:
    def cell(value: float | None, error: float | None) -> str:
        if value is None:
            return "-"
        return f"{value:.3f}" if error is None else f"{value:.3f} ± {error:.3f}"

    counts = list(next(iter(sources.values()))["pass_at"])
    table = Table(
        "source", "prompts", "reward", *(f"pass@{k}" for k in counts), "null", caption="± one standard error"
    )
    for name, source in sources.items():
        passes = [cell(source["pass_at"][k], source["pass_at_standard_error"][k]) for k in counts]
        reward = cell(source["reward"], source["reward_standard_error"])
        table.add_row(name, str(source["prompts"]), reward, *passes, f"{source['metrics']['null_share']:.0%}")
    Console(markup=False, highlight=False).print(table)
