"""The `fewsight` command: parse options, call one function, show its result.

Each command imports what it needs when it runs, so that `--help` stays quick.
"""

import json
import logging
import os
import sys
import warnings
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from . import runtime, toolkit
from .export import ExportOptions, export_model
from .runtime import AdaptOptions
from .runtime.journal.entries import Truth
from .runtime.journal.options import ListOptions
from .runtime.station.options import CaptureOptions, RunOptions
from .runtime.web.options import ServeOptions
from .toolkit.choices import EngineName, Precision
from .toolkit.common.errors import UsageError, user_message
from .toolkit.common.flags import WarnOnRepeatedOption, with_flags
from .toolkit.common.parallel import let_idle_threads_sleep, limit_memory_arenas
from .toolkit.common.progress import is_rank_zero, log
from .toolkit.common.requester import local_user, requested_by
from .toolkit.common.terminal import Notices, guarded
from .toolkit.common.text import printable
from .toolkit.options import ReproduceOptions

TASKS = {
    "Teach and measure": "demo capture adapt classes calibrate evaluate info",
    "Recognise": "run serve",
    "Learn from mistakes": "journal review correct history rollback",
    "Run a fleet": "publish update lessons",
    "Prepare a device": "doctor export bench",
    "Train, or reproduce the paper": "pretrain train episodes reproduce",
}


class CommandsByTask(WarnOnRepeatedOption):
    """Lists the commands in the help under their tasks."""

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        width = max(map(len, self.commands))
        for task, names in TASKS.items():
            with formatter.section(task):
                formatter.write_dl(
                    (name.ljust(width), self.commands[name].get_short_help_str(100))
                    for name in names.split()
                )


app = typer.Typer(
    cls=CommandsByTask,
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)

Model = Annotated[Path, Argument(metavar="MODEL", help="A model folder.")]
ModelUnlessSite = Annotated[Path | None, Argument(metavar="MODEL", help="A model folder.")]
Data = Annotated[Path, Argument(metavar="DATA", help="Class folders, or a benchmark.")]
JournalFolder = Annotated[
    Path, Argument(metavar="JOURNAL", help="The folder of --journal, or the one that serve names.")
]
Output = Annotated[Path, Option("--output", "-o", help="The folder to write.")]
Json = Annotated[bool, Option("--json", help="Print JSON for programs.")]
DryRun = Annotated[bool, Option("--dry-run", help="Only say what would change.")]
EngineOption = Annotated[
    EngineName, Option("--engine", help="auto takes the fastest that works on this device.")
]
PrecisionOption = Annotated[
    Precision, Option("--precision", help="auto takes the fastest that agrees with FP32.")
]


def example(*commands: str) -> str:
    return "\b\nExample:\n" + "\n".join(f"  fewsight {command}" for command in commands)


def show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"fewsight {version('fewsight')}")
        raise typer.Exit


@app.callback(epilog=example("adapt examples/ -o shop", "run shop photos/ clip.mp4"))
def fewsight(
    version: Annotated[
        bool, Option("--version", callback=show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Name your things from a few pictures of each, and say "unknown" for everything else."""


@app.command(epilog=example("demo"))
def demo(
    output: Output = Path("fewsight-demo"),
    encoder: Annotated[str | None, Option(metavar="NAME", help="As for adapt.")] = None,
) -> None:
    """Teach and recognise a drawn scene, end to end."""
    from .runtime.commands.demo.walkthrough import run_demo

    outcome = run_demo(output, AdaptOptions(encoder=encoder))
    print(f"This scene is synthetic: it shows that fewsight works, not how well.\n\n{outcome}\n")
    print(f"Watch {output / 'annotated.mp4'}. Then put about five pictures of each of your things")
    print("in examples/<name>/, and try:\n")
    print("  fewsight adapt examples/ -o shop\n  fewsight run shop photos/ clip.mp4")


@app.command(
    epilog=example(
        "adapt examples/ -o shop",
        "adapt catalogue.csv -o shop",
        "adapt shop --mode full",
        "adapt shop till1.zip till2.zip -o pooled",
    )
)
@with_flags(AdaptOptions)
def adapt(
    examples: Annotated[
        list[Path],
        Argument(
            metavar="EXAMPLES...",
            help="A folder of <class>/<picture>, a boxed folder, a catalogue, or what to pool.",
        ),
    ],
    options: AdaptOptions,
    output: Annotated[Path | None, Option("--output", "-o", help="The folder to write.")] = None,
    draw_boxes: Annotated[
        Path | None,
        Option(
            metavar="FOLDER",
            help="Write the boxed pictures there, with their labels drawn on. Needs no -o.",
        ),
    ] = None,
) -> None:
    """Teach a model from a few pictures of each thing.

    From boxed pictures (COCO, YOLO, VOC and more) it also learns a detector, for run --find.
    Given a model and no -o, teach it again from the examples that it holds. Given a model and
    then other models or their lessons, pool them: the first one's classes and fields hold.
    """
    if draw_boxes:
        from .runtime.commands.draw_boxes import draw_labelled_boxes

        draw_labelled_boxes(examples[0], draw_boxes, options)
        if output is None:
            return
    given: Any = examples if len(examples) > 1 else examples[0]
    show_report(runtime.adapt(given, output, options))


classes = typer.Typer(no_args_is_help=True, help="Change a model's classes, without training.")
app.add_typer(classes, name="classes", epilog=example("classes add shop pear pears/"))
Name = Annotated[str, Argument(metavar="NAME", help="A class.")]


@classes.command(epilog=example("classes add shop pear pears/"))
def add(
    model: Model,
    name: Name,
    pictures: Annotated[list[Path], Argument(metavar="PICTURES...", help="Files or folders.")],
) -> None:
    """Add a class, or more examples of one."""
    query_name(model, name)
    show_report(runtime.add_examples(model, name, pictures))


@classes.command(epilog=example("classes remove shop pear", "classes remove shop pear --erase"))
def remove(
    model: Model,
    name: Name,
    erase: Annotated[
        bool,
        Option(
            "--erase",
            help="For good: with every earlier version, and its pictures in serve's own journals.",
        ),
    ] = False,
    journals: Annotated[
        list[Path] | None,
        Option("--journal", metavar="FOLDER", help="Erase its pictures in this journal too."),
    ] = None,
) -> None:
    """Remove a class; its id is never used again."""
    from .runtime.learning.erasing import erase_class

    if erase:
        count = erase_class(model, name, journals or ())
        show(f"Erased {name!r}, every earlier version, and {count} picture(s) in journals.")
    elif journals:
        raise UsageError("--journal goes with --erase.")
    else:
        show_report(runtime.remove_class(model, name))


@classes.command(epilog=example("classes rename shop pear 'Conference pear'"))
def rename(
    model: Model,
    old: Annotated[str, Argument(metavar="OLD")],
    new: Annotated[str, Argument(metavar="NEW")],
) -> None:
    """Rename a class; it keeps its id."""
    query_name(model, new, replacing=old)
    runtime.rename_class(model, old, new)
    info(model)


@classes.command(epilog=example("classes merge shop Pear pear"))
def merge(
    model: Model,
    source: Annotated[str, Argument(metavar="FROM")],
    into: Annotated[str, Argument(metavar="INTO")],
) -> None:
    """Give the examples of FROM to INTO, which keeps its id and its fields."""
    show_report(runtime.merge_classes(model, source, into))


@classes.command("set", epilog=example("classes set shop pear plu=4414 'price=2.49 a kg'"))
def set_fields(
    model: Model,
    name: Name,
    pairs: Annotated[list[str], Argument(metavar="KEY=VALUE...", help="KEY= removes a field.")],
) -> None:
    """Set a class's own fields, which every output then carries."""
    from .runtime.adaptation.names import parse_fields

    fields = runtime.set_fields(model, name, parse_fields(pairs))
    show("\n".join(printable(f"{key}={value}") for key, value in fields.items()) or "No fields.")


@classes.command("import", epilog=example("classes import shop catalogue.csv --dry-run"))
def import_catalogue(
    model: Model,
    catalogue: Annotated[
        Path, Argument(metavar="CATALOGUE.csv", help="The columns name, pictures and any fields.")
    ],
    dry_run: DryRun = False,
) -> None:
    """Add, rename, change and remove classes as a catalogue says, in one version."""
    from .runtime.fleet.importing import ImportPlan

    plan = ImportPlan.of(model, catalogue)
    show(str(plan))
    for doubt in plan.doubts:
        log.warning("%s", doubt)
    if plan.changes and not dry_run:
        if plan.doubts:
            confirm_on_terminal("Import it?")
        show(f"{printable(str(model))} is now {plan.apply()}.")
    raise typer.Exit(bool(plan.unreadable))


@app.command(
    epilog=example("calibrate shop --keep 95%", "calibrate shop --reject 0.9 --unknown others/")
)
def calibrate(
    model: Model,
    keep: Annotated[str | None, Option(metavar="SHARE", help="Of known things.")] = None,
    reject: Annotated[str | None, Option(metavar="SHARE", help="Of unknown things.")] = None,
    unknown: Annotated[
        Path | None,
        Option(metavar="FOLDER", help="Pictures of other things, in place of any before."),
    ] = None,
    known: Annotated[
        Path | None,
        Option(metavar="FOLDER", help="Pictures of its classes that it was not taught."),
    ] = None,
    threshold: Annotated[
        float | None,
        Option(metavar="SCORE", help="The highest unknown score to accept; the balance is 0."),
    ] = None,
) -> None:
    """Move the threshold, without training.

    With no option, go back to the balance between keeping and rejecting.
    """
    show_report(
        runtime.calibrate(
            model, keep=keep, reject=reject, unknown=unknown, known=known, threshold=threshold
        )
    )


@app.command(epilog=example("history shop"))
def history(model: Model, as_json: Json = False) -> None:
    """List a model's kept versions, the newest first, and what each changed."""
    from .runtime.commands.history import history_text

    show(history_text(model, as_json))


@app.command(epilog=example("rollback shop", "rollback shop --to 3"))
def rollback(
    model: Model,
    to: Annotated[int | None, Option(metavar="VERSION", help="A number from history.")] = None,
) -> None:
    """Undo the last change to a model, or go back to any kept version."""
    from .toolkit.model.history import list_versions

    runtime.rollback(model, to)
    log.info("%s", (version := list_versions(model)[0]).change)
    if version.model:
        info(model)


@app.command(
    epilog=example(
        "run shop photos/ clip.mp4",
        "run shop 'in/**/*.jpg' --json",
        "run parts tray.jpg --find --save found.jpg",
        "run shop 0 --events --mqtt mqtt://broker",
        "run --site site.toml",
    )
)
@with_flags(RunOptions)
def run(
    options: RunOptions,
    model: ModelUnlessSite = None,
    sources: Annotated[
        list[str] | None,
        Argument(metavar="SOURCE...", help="Pictures, folders, globs, clips, or a camera."),
    ] = None,
) -> None:
    """Recognise pictures, every frame of clips, or the things that pass a camera.

    A camera is a number, /dev/video*, rtsp://, http://, csi://0 or a GStreamer pipeline.
    For several cameras, named regions, triggers or a PLC, give --site in place of both arguments.
    """
    from .runtime.station import loop

    limit_memory_arenas()
    raise typer.Exit(not loop.run(model, sources or [], options))


@app.command(
    epilog=example(
        "serve shop 0", "serve shop csi://0 --objects --host 0.0.0.0", "serve --site site.toml"
    )
)
@with_flags(ServeOptions)
def serve(
    options: ServeOptions,
    model: ModelUnlessSite = None,
    source: Annotated[
        str | None, Argument(metavar="SOURCE", help="A camera, or a clip to loop.")
    ] = None,
) -> None:
    """Watch a camera as run does, and teach it from a browser.

    A model that does not exist yet is made with the first thing that you teach.
    """
    from .runtime.web import serving

    limit_memory_arenas()
    raise typer.Exit(not serving.serve(model, source, options))


@app.command(
    epilog=example("journal till --status unknown --since 8h", "journal till --csv all.csv")
)
@with_flags(ListOptions)
def journal(folder: JournalFolder, options: ListOptions) -> None:
    """List a journal's events, the newest first, or export them."""
    from .runtime.commands.journal import list_journal

    for line in list_journal(folder, options):
        show(line)


@app.command(epilog=example("review shop till"))
def review(model: Model, folder: JournalFolder, as_json: Json = False) -> None:
    """Group a journal's unknown and doubtful events by likeness, the largest group first."""
    from .runtime.commands.corrections import review_table

    groups = runtime.review(model, folder)
    for line in map(asdict, groups) if as_json else [review_table(groups)]:
        show(line)


@app.command(
    epilog=example("correct shop till g3f9a1c52e07 --as pear", "correct shop till ID ID --unknown")
)
def correct(
    model: Model,
    folder: JournalFolder,
    ids: Annotated[list[str], Argument(metavar="ID...", help="Events, or groups from review.")],
    label: Annotated[
        str | None, Option("--as", metavar="NAME", help="They were this class, old or new.")
    ] = None,
    unknown: Annotated[bool, Option("--unknown", help="They were none of the classes.")] = False,
    empty: Annotated[bool, Option("--empty", help="There was no thing at all.")] = False,
    force: Annotated[
        bool, Option("--force", help="Learn what contradicts the examples; take NAME as spelt.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Say what events really were, and learn from them."""
    from .runtime.commands.corrections import outcome_summary

    if (label is not None) + unknown + empty != 1:
        raise UsageError("Give one of --as NAME, --unknown and --empty.")
    status: Truth = "unknown" if unknown else "empty" if empty else "known"
    outcomes = runtime.correct(model, folder, ids, label, status=status, force=force)
    for line in map(asdict, outcomes) if as_json else [outcome_summary(outcomes)]:
        show(line)


@app.command(
    epilog=example(
        "capture 0 -o examples/apple",
        "capture belt.mp4 -o examples/pear --objects --start 3 --end 4",
    )
)
@with_flags(CaptureOptions)
def capture(
    source: Annotated[str, Argument(metavar="SOURCE", help="Any source of run.")],
    output: Output,
    options: CaptureOptions,
) -> None:
    """Save sharp, varied examples, cropped as run will crop them."""
    from .runtime.commands.capture import capture
    from .runtime.station.loop import until_signalled

    with until_signalled() as stop:
        saved = capture(source, output, options, stop)
    show("\n".join(printable(str(path)) for path in saved))


@app.command(epilog=example("publish shop releases --channel pilot"))
def publish(
    model: Model,
    folder: Annotated[str, Argument(metavar="FOLDER", help="That any web server can serve.")],
    channel: Annotated[str, Option(metavar="NAME", help="It is FOLDER/NAME.")] = "stable",
) -> None:
    """Make a model the release of a channel, from which devices update."""
    from .runtime.fleet.publishing import publish

    show(printable(str(publish(model, folder, channel))))


@app.command(
    epilog=example("update shop incoming", "update shop https://hq/releases/stable --keep-lessons")
)
def update(
    model: Model,
    new: Annotated[
        str, Argument(metavar="NEW", help="A channel's folder or address, or another model.")
    ],
    keep_lessons: Annotated[
        bool, Option("--keep-lessons", help="Keep what was taught or corrected on this device.")
    ] = False,
    dry_run: DryRun = False,
    engine: EngineOption = "auto",
    precision: PrecisionOption = "auto",
) -> None:
    """Fetch and verify a new model, prepare its engine, say what is lost, and swap it in."""
    from .runtime.fleet.installing import update

    done = update(model, new, engine, precision, keep_lessons=keep_lessons, dry_run=dry_run)
    if dry_run:
        show(f"The model {done.release} loads ({done.engine}). Nothing was changed.")
        return
    lessons = f": {done.release} with its own lessons" if done.id != done.release else ""
    show(f"{printable(str(model))} is now {done.id} ({done.engine}){lessons}.")


@app.command(epilog=example("lessons shop -o till1.zip"))
def lessons(
    model: Model, output: Annotated[Path, Option("--output", "-o", help="The file to write.")]
) -> None:
    """Save only what was taught or corrected on this device, for adapt to pool."""
    from .runtime.fleet.lessons import save_lessons

    show(f"Wrote {save_lessons(model, output)} lesson(s) to {printable(str(output))}.")


@app.command(
    epilog=example(
        "evaluate shop test/ --report report.html",
        "evaluate shop test/ --against old-shop --at-least named_right=90%",
    )
)
def evaluate(
    model: Model,
    folder: Annotated[
        Path,
        Argument(metavar="FOLDER", help="Of <class>/<picture>, of parts, boxed, or a journal."),
    ],
    against: Annotated[
        Path | None, Option(metavar="OLD_MODEL", help="Fail if it is worse than this model.")
    ] = None,
    at_least: Annotated[
        list[str] | None,
        Option(metavar="NAME=VALUE", help="A pass mark, such as defects_caught=95%. Repeatable."),
    ] = None,
    as_json: Json = False,
    report: Annotated[
        Path | None, Option(metavar="FILE.html", help="Also write a page with every result.")
    ] = None,
    engine: EngineOption = "auto",
    precision: PrecisionOption = "auto",
) -> None:
    """Measure a model on labelled pictures. The status is 1 if it fails.

    A subfolder that is not one of the model's classes counts as unknown.
    """
    from .runtime.commands.evaluation.summary import evaluation_summary

    marks = dict(mark.partition("=")[::2] for mark in at_least or ())
    found = runtime.evaluate(
        model, folder, engine, precision, report, against=against, at_least=marks
    )
    show(asdict(found) if as_json else evaluation_summary(found))
    raise typer.Exit(not found.passed)


@app.command(epilog=example("info shop --json"))
def info(model: Model, as_json: Json = False) -> None:
    """Show a model's classes and how it was made."""
    from .runtime.commands.summaries import model_summary
    from .toolkit.model.storage import open_either

    stored = open_either(model)
    fields = {"model": stored.manifest.id, **stored.manifest.model_dump(mode="json")}
    show(fields if as_json else model_summary(stored))


@app.command(
    epilog=example(
        "pretrain mini/ -o encoder",
        "pretrain mini/ -o baseline --no-rotation --no-mixup --no-distillation",
    )
)
@with_flags(toolkit.PretrainOptions)
def pretrain(data: Data, output: Output, options: toolkit.PretrainOptions) -> None:
    """Train an encoder to classify base classes.

    The same command resumes a run that was interrupted.
    """
    show(str(toolkit.pretrain(data, output, options)))


@app.command(epilog=example("train catalogue/ -o stage1", "train mini/ -o stage1 --from encoder"))
@with_flags(toolkit.TrainOptions)
def train(data: Data, output: Output, options: toolkit.TrainOptions) -> None:
    """Make a Stage-1 model, which adapts better in its domain.

    The same command resumes a run that was interrupted.
    """
    show(str(toolkit.train(data, output, options)))


@app.command(epilog=example("episodes stage1 mini/ --method oal --method ofl-lite --shots 1"))
@with_flags(toolkit.EpisodeOptions)
def episodes(
    model: Annotated[str, Argument(metavar="MODEL", help="A trained model, or an encoder.")],
    data: Data,
    options: toolkit.EpisodeOptions,
    as_json: Json = False,
) -> None:
    """Measure methods by the paper's protocol.

    protonet takes any model; baseline, an encoder pretrained with a linear classifier;
    baseline++, one with a cosine classifier; snatcher-l, a model trained with LayerTaskNorm;
    oal, ofl and ofl-lite, a Stage-1 model.
    """
    report = toolkit.evaluate_episodes(model, data, options)
    show(report.to_dict() if as_json else str(report))


@app.command(
    epilog=example(
        "reproduce mini/ -o runs --table 2", "reproduce cifar-fs/ -o runs --schedule short"
    )
)
@with_flags(ReproduceOptions)
def reproduce(data: Data, output: Output, options: ReproduceOptions) -> None:
    """Make one of the paper's tables, from pre-training on.

    The same command resumes it, and other tables in the same folder reuse its models.
    """
    from .toolkit.reproduction import running

    show(running.reproduce(data, output, options).rstrip())


@app.command(
    epilog=example("export shop -o shop.onnx --with-head", "export shop --format tensorrt")
)
@with_flags(ExportOptions)
def export(
    model: Annotated[Path, Argument(metavar="MODEL", help="A model folder, or an encoder.")],
    options: ExportOptions,
    output: Annotated[Path | None, Option("--output", "-o", help="The file to write.")] = None,
) -> None:
    """Write a model as ONNX or a TensorRT plan.

    Without -o, prepare this device's engine, so that later commands start at once.
    The FP32 ONNX file of a Stage-1 model or an encoder is all that adapt needs on a slim install.
    """
    from .runtime.commands.prepare_engine import prepare_engine

    show(str(export_model(model, output, options)) if output else prepare_engine(model, options))


@app.command(epilog=example("bench shop"))
def bench(
    model: Model,
    as_json: Json = False,
    seconds: Annotated[float, Option(min=0, max=600, help="For each measurement.")] = 2,
) -> None:
    """Time each engine and precision that this device has."""
    from .export.precision.reference_probes import ReferenceProbes
    from .runtime.commands.bench import bench, bench_lines
    from .toolkit.model.storage import open_either

    probes = ReferenceProbes.of(open_either(model))
    if as_json:
        show(asdict(bench(probes, seconds)))
        return
    for line in bench_lines(probes, seconds):
        print(line, flush=True)


@app.command(epilog=example("doctor"))
def doctor() -> None:
    """Check this device's packages, engines and cameras."""
    from .runtime.commands.doctor import as_table, examine

    show(as_table(findings := examine()))
    raise typer.Exit(any(finding.state == "problem" for finding in findings))


def query_name(model: Path, name: str, replacing: str | None = None) -> None:
    """Warn of a class name that is probably a slip, and ask whether to use it."""
    from .runtime.adaptation.names import doubt_about
    from .runtime.adaptation.reading import checked_name
    from .toolkit.model.storage import StoredModel

    labels = [label for label in StoredModel.open(model).manifest.labels if label != replacing]
    if doubt := doubt_about(checked_name(name), labels):
        log.warning("%s", doubt)
        confirm_on_terminal("Use it all the same?")


def confirm_on_terminal(question: str) -> None:
    """Let a person stop after a warning. A script goes on, and `rollback` undoes what it did."""
    if os.isatty(0) and os.isatty(1):
        typer.confirm(question, abort=True)


def show_report(report: "runtime.AdaptReport") -> None:
    from .runtime.commands.summaries import adapt_summary

    show(adapt_summary(report))
    raise typer.Exit(bool(report.unreadable))


def show(result: str | dict[str, object]) -> None:
    if is_rank_zero():
        print(result if isinstance(result, str) else json.dumps(result))


def main() -> None:
    """Run a command; a fault that the user can mend ends it without a traceback."""
    let_idle_threads_sleep()
    warnings.filterwarnings("ignore", "Image size")  # Pillow's limit is below ours.
    log.handlers = [Notices()]
    log.propagate = False
    log.setLevel(logging.INFO if is_rank_zero() else logging.ERROR)
    with guarded(), requested_by(local_user("command line")):
        try:
            app(prog_name="fewsight")
        except Exception as error:
            if (message := user_message(error)) is None:
                raise
            log.error("%s", message)
            sys.exit(2 if isinstance(error, UsageError) else 1)
