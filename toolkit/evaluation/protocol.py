"""The paper's protocol: every method on the same seeded tasks."""

from __future__ import annotations

from dataclasses import asdict, dataclass, replace
from importlib.metadata import version
from pathlib import Path

import numpy as np

from ..common.devices import naming_memory, repeatable
from ..common.errors import FewsightError
from ..common.progress import log, track
from ..common.validation import StrPath
from ..data.datasets import Dataset, open_dataset, require_apart
from ..data.episodes import EpisodeSampler
from ..data.picture_bank import at_size
from ..data.splits import Split
from ..methods.baseline import Baseline
from ..methods.interface import Answers, FewShotMethod
from ..methods.metrics import task_figures
from ..methods.oal import Oal
from ..methods.protonet import ProtoNet
from ..methods.snatcher import SnatcherL
from ..options import EpisodeOptions
from ..reports import EpisodeReport, Estimate, MethodReport
from ..training.checkpoints import Checkpoint, open_checkpoint
from ..training.feeding import Runner
from ..training.process_group import join_process_group
from . import plots
from .requirements import refuse_unused_options, require_checkpoint
from .stage_two import EmbeddedSplit, StageTwo, Task
from .task_log import Outcome, TaskLog


@dataclass(frozen=True)
class Classes:
    """No class is in two of these, and none of the first two was trained on."""

    known: Split
    unknown: Split | None  # None if the unknown classes are drawn from `known` too
    base: Split | None


def run_episodes(model: StrPath, data: Path, options: EpisodeOptions) -> EpisodeReport:
    outcomes = measure(model, data, options)
    if options.plots and join_process_group(options.device).is_rank_zero:
        plots.draw(outcomes, Path(options.plots))
    methods = tuple(summarise(found) for found in outcomes.values())
    return EpisodeReport(
        ways=options.ways, shots=options.shots, tasks=options.tasks, methods=methods
    )


def summarise(outcomes: list[Outcome]) -> MethodReport:
    figures = {
        name: Estimate.of([o.figures[name] for o in outcomes]) for name in outcomes[0].figures
    }
    return MethodReport(method=outcomes[0].method, **figures)


def measure(model: StrPath, data: Path, options: EpisodeOptions) -> dict[str, list[Outcome]]:
    """Return each method's outcomes, in the order of the tasks."""
    refuse_unused_options(options)
    if options.plots:
        plots.require_matplotlib()
    group = join_process_group(options.device)
    dataset = open_dataset(data)
    checkpoint = open_checkpoint(
        model, options.size, options.bgr, dataset.split_or_all(options.split)
    )
    methods = options.methods or ("oal" if checkpoint.objective == "oal" else "protonet",)
    options = replace(options, methods=tuple(dict.fromkeys(methods)))
    for method in options.methods:
        require_checkpoint(method, checkpoint, options)
    classes = choose_classes(dataset, checkpoint, options)
    sources = [split and split.fingerprint for split in vars(classes).values()]
    key = [version("fewsight"), checkpoint.identity, sources, repr(asdict(options)), group.size]
    task_log = TaskLog([*key, group.rank])
    with repeatable(group.device), naming_memory("--ways or --shots"):
        runner = Runner(checkpoint.encoder, group, options.mixed_precision)
        mine = _TaskRunner(checkpoint, classes, runner, options).outcomes(task_log)
    everyone = sorted((o for part in group.gather(mine) for o in part), key=lambda o: o.number)
    task_log.discard()
    return {method: [o for o in everyone if o.method == method] for method in options.methods}


def choose_classes(dataset: Dataset, checkpoint: Checkpoint, options: EpisodeOptions) -> Classes:
    known = _unseen(dataset, checkpoint, options)
    unknown = None
    if options.unknown_data is not None:
        others = _unseen(open_dataset(options.unknown_data), checkpoint, options)
        unknown = others.without(known.names)
        if not unknown.names:
            raise FewsightError(
                f"Every class of {options.unknown_data} is named like a known one, so none is "
                "unknown. Give other classes, or rename their folders."
            )
    if "ofl" not in options.methods:
        return Classes(known, unknown, None)
    source = dataset if options.base is None else open_dataset(options.base)
    if source is dataset and dataset.is_divided:
        require_apart(dataset.root, dataset.split("train"), known, options.split)
    base = source.split("train").without(known.names + (unknown.names if unknown else ()))
    if not base.names:
        raise FewsightError("ofl needs base classes other than those of the tasks. Give --base.")
    if (options.base_classes or 0) > len(base.names):
        raise FewsightError(f"--base-classes is more than the {len(base.names)} that there are.")
    order = np.random.default_rng(options.seed).permutation(len(base.names))
    chosen = [base.names[index] for index in order[: options.base_classes]]
    return Classes(known, unknown, base.only(chosen))


def _unseen(dataset: Dataset, checkpoint: Checkpoint, options: EpisodeOptions) -> Split:
    split = dataset.split_or_all(options.split)
    unseen = split.without(checkpoint.base_classes)
    if not unseen.names:
        raise FewsightError(
            f"The model was trained on all these classes of {dataset.root}; give others."
        )
    if seen := len(split.names) - len(unseen.names):
        log.warning(
            "%d class(es) of %s are left out: the model was trained on them.", seen, dataset.root
        )
        if not dataset.is_divided:
            log.warning("If the others chose its checkpoint, these figures are too good.")
    return unseen


class _TaskRunner:
    """This process's share of the tasks."""

    def __init__(
        self, checkpoint: Checkpoint, classes: Classes, runner: Runner, options: EpisodeOptions
    ) -> None:
        self._start = checkpoint.start
        self._runner = runner
        self._options = options

        def pool(split: Split, description: str) -> EmbeddedSplit:
            return EmbeddedSplit(at_size(split, runner.encoder.preprocessing), runner, description)

        known = pool(classes.known, "the tasks' pictures")
        unknown = pool(classes.unknown, "unknown pictures") if classes.unknown is not None else None
        self._base = pool(classes.base, "base pictures") if classes.base is not None else None
        shape = options.ways, options.ways, options.shots, options.queries
        sampler = EpisodeSampler(known.split, *shape, unknown.split if unknown else None)
        if sampler.fewest_queries < options.queries:
            log.warning("Some classes have only %d pictures left to query.", sampler.fewest_queries)
        for needed in (known, unknown or known):
            needed.embeddings()
        numbers = range(runner.group.rank, options.tasks, runner.group.size)
        self._tasks = [
            Task(n, sampler.draw(options.seed, n), known, unknown or known) for n in numbers
        ]

    def outcomes(self, task_log: TaskLog) -> list[Outcome]:
        done = {(outcome.method, outcome.number): outcome for outcome in task_log.read()}
        if done:
            log.info("Resuming after %d finished task(s).", len(done))
        for method in self._options.methods:
            pending = [task for task in self._tasks if (method, task.number) not in done]
            answers = track(self._method(method).solve(pending), method, len(pending))
            for found, task in zip(answers, pending, strict=True):
                outcome = self._outcome(method, task, found)
                task_log.add(outcome)
                done[method, outcome.number] = outcome
        return list(done.values())

    def _method(self, name: str) -> FewShotMethod[Task]:
        start = self._start
        options = self._options
        if name in ("ofl", "ofl-lite"):
            return StageTwo(self._runner, start, options, self._base if name == "ofl" else None)
        frozen: dict[str, FewShotMethod[Task]] = {
            "protonet": ProtoNet(start),
            "baseline": Baseline(is_cosine=False, seed=options.seed),
            "baseline++": Baseline(is_cosine=True, seed=options.seed),
            "snatcher-l": SnatcherL(start),
            "oal": Oal(start),
        }
        return frozen[name]

    def _outcome(self, method: str, task: Task, answers: Answers) -> Outcome:
        outcome = Outcome(method, task.number, task_figures(answers, task.episode.known_labels))
        if not self._options.plots:
            return outcome
        known, unknown = np.split(answers.unknown_score, [len(task.episode.known)])
        return replace(
            outcome,
            known_scores=known.tolist(),
            unknown_scores=unknown.tolist(),
            curve=answers.curve,
        )
