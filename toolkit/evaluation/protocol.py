"""The paper's protocol: every method on the same seeded tasks."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from importlib.metadata import version
from pathlib import Path
from typing import cast

import numpy as np

from ..data.datasets import Dataset, open_dataset, require_apart
from ..data.episodes import EpisodeSampler
from ..data.picture_bank import at_size
from ..data.splits import Split
from ..devices import naming_memory, repeatable
from ..errors import FewsightError
from ..methods import baseline
from ..methods.answers import Answers
from ..options import EpisodeOptions, Method, Place
from ..progress import log, track
from ..reports import EpisodeReport, Estimate, MethodReport
from ..training.checkpoints import Checkpoint, open_checkpoint
from ..training.feeding import Runner
from ..training.team import join_team
from . import plots
from .frozen import answer_frozen
from .metrics import task_figures
from .requirements import refuse_idle_switches, require_checkpoint
from .task_log import Outcome, TaskLog
from .tuned import Pool, StageTwo, Task

_HEADS_AT_ONCE = 100


@dataclass(frozen=True)
class Classes:
    """No class is in two of these, and none of the first two was trained on."""

    known: Split
    unknown: Split | None  # None if the unknown classes are drawn from `known` too
    base: Split | None


def run_episodes(model: Place, data: Path, options: EpisodeOptions) -> EpisodeReport:
    outcomes = measure(model, data, options)
    if options.plots and join_team(options.device).is_leader:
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


def measure(model: Place, data: Path, options: EpisodeOptions) -> dict[str, list[Outcome]]:
    """Each method's outcomes, in the order of the tasks."""
    refuse_idle_switches(options)
    if options.plots:
        plots.require_matplotlib()
    team, dataset = join_team(options.device), open_dataset(data)
    checkpoint = open_checkpoint(
        model, options.size, options.bgr, dataset.split_or_all(options.split)
    )
    methods = options.methods or ("oal" if checkpoint.objective == "oal" else "protonet",)
    options = replace(options, methods=tuple(dict.fromkeys(methods)))
    for method in options.methods:
        require_checkpoint(method, checkpoint, options)
    classes = choose_classes(dataset, checkpoint, options)
    sources = [split and split.fingerprint for split in vars(classes).values()]
    key = [version("fewsight"), checkpoint.identity, sources, repr(asdict(options)), team.size]
    task_log = TaskLog([*key, team.rank])
    with repeatable(team.device), naming_memory("--ways or --shots"):
        runner = Runner(checkpoint.encoder, team, options.mixed_precision)
        mine = _Examination(checkpoint, classes, runner, options).outcomes(task_log)
    everyone = sorted((o for part in team.gather(mine) for o in part), key=lambda o: o.number)
    task_log.discard()
    return {method: [o for o in everyone if o.method == method] for method in options.methods}


def choose_classes(dataset: Dataset, checkpoint: Checkpoint, options: EpisodeOptions) -> Classes:
    known = _unseen(dataset, checkpoint, options)
    unknown = None
    if options.unknown_data is not None:
        unknown = _unseen(open_dataset(options.unknown_data), checkpoint, options).without(
            known.names
        )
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
    chosen = np.random.default_rng(options.seed).permutation(len(base.names))[
        : options.base_classes
    ]
    return Classes(known, unknown, base.only([base.names[index] for index in chosen]))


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


class _Examination:
    """This process's share of the tasks."""

    def __init__(
        self, checkpoint: Checkpoint, classes: Classes, runner: Runner, options: EpisodeOptions
    ) -> None:
        self._start, self._runner, self._options = checkpoint.start, runner, options

        def pool(split: Split, description: str) -> Pool:
            return Pool(at_size(split, runner.encoder.preprocessing), runner, description)

        known = pool(classes.known, "the tasks' pictures")
        unknown = pool(classes.unknown, "unknown pictures") if classes.unknown is not None else None
        self._base = pool(classes.base, "base pictures") if classes.base is not None else None
        shape = options.ways, options.ways, options.shots, options.queries
        sampler = EpisodeSampler(known.split, *shape, unknown.split if unknown else None)
        if sampler.fewest_queries < options.queries:
            log.warning("Some classes have only %d pictures left to query.", sampler.fewest_queries)
        for needed in (known, unknown or known):
            needed.embeddings()
        numbers = range(runner.team.rank, options.tasks, runner.team.size)
        self._tasks = [
            Task(n, sampler.draw(options.seed, n), known, unknown or known) for n in numbers
        ]

    def outcomes(self, task_log: TaskLog) -> list[Outcome]:
        done = {(outcome.method, outcome.number): outcome for outcome in task_log.read()}
        if done:
            log.info("Resuming after %d finished task(s).", len(done))
        for method in self._options.methods:
            pending = [task for task in self._tasks if (method, task.number) not in done]
            for outcome in track(self._solve(method, pending), method, len(pending)):
                task_log.add(outcome)
                done[method, outcome.number] = outcome
        return list(done.values())

    def _solve(self, method: str, tasks: list[Task]) -> Iterator[Outcome]:
        if method.startswith("ofl"):
            base = self._base if method == "ofl" else None
            stage = StageTwo(self._runner, self._start, self._options, base)
            for task in tasks:
                answers, curve = stage.solve(task)
                yield replace(self._outcome(method, task, answers), curve=curve)
        elif method.startswith("baseline"):
            for first in range(0, len(tasks), _HEADS_AT_ONCE):
                yield from self._fit_heads(method, tasks[first : first + _HEADS_AT_ONCE])
        else:
            for task in tasks:
                given = task.support(), task.episode.support_labels, task.queries()
                yield self._outcome(
                    method, task, answer_frozen(cast(Method, method), self._start, *given)
                )

    def _fit_heads(self, method: str, tasks: list[Task]) -> Iterator[Outcome]:
        supports, labels = (
            np.stack([task.support() for task in tasks]),
            tasks[0].episode.support_labels,
        )
        heads = baseline.fit(supports, labels, method == "baseline++", self._options.seed)
        for task, answers in zip(
            tasks, baseline.score(heads, [t.queries() for t in tasks]), strict=True
        ):
            yield self._outcome(method, task, answers)

    def _outcome(self, method: str, task: Task, answers: Answers) -> Outcome:
        outcome = Outcome(method, task.number, task_figures(answers, task.episode.known_labels))
        if not self._options.plots:
            return outcome
        known, unknown = np.split(answers.unknown_score, [len(task.episode.known)])
        return replace(outcome, known_scores=known.tolist(), unknown_scores=unknown.tolist())
