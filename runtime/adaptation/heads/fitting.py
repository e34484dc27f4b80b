"""The one place that chooses between the heads, for a new model and for a stored one."""

from __future__ import annotations

from contextlib import ExitStack
from dataclasses import replace
from importlib.metadata import version

from ....export.graph.weights import replace_weights
from ....toolkit.common.arrays import Arrays
from ....toolkit.common.devices import choose_device, describe_device, naming_memory, repeatable
from ....toolkit.common.progress import log
from ....toolkit.common.text import counted, listed
from ....toolkit.model.base_bank import BaseBank
from ....toolkit.model.examples import Examples
from ....toolkit.model.kernel_head import KernelHead
from ....toolkit.model.manifest import Adaptation
from ....toolkit.model.storage import StoredModel
from ....toolkit.model.views import Views
from ..base_set import bank_of, embedded_bank, every_name, taught_classes
from ..inputs import AdaptInputs
from .draft import ModelDraft
from .kernel.draft import KernelDraft
from .kernel.modes import adapt_kernel
from .prototype.draft import PrototypeDraft
from .prototype.modes import adapt_prototypes
from .threshold import aim_of


def read_draft(model: StoredModel) -> ModelDraft:
    head = model.head()
    probes = model.arrays("probes")["embeddings"]
    rest = Examples.read(model), probes, aim_of(model.manifest.operating_point)
    if not isinstance(head, KernelHead):
        return PrototypeDraft(model.manifest.labels, head, *rest)
    assert model.manifest.scoring.kernel
    views = Views.from_arrays(model.arrays("views"))
    return KernelDraft(
        model.manifest.labels, head, *rest, kernel=model.manifest.scoring.kernel, views=views
    )


def fit_model(inputs: AdaptInputs) -> tuple[ModelDraft, Adaptation, Arrays]:
    """Return the model, a record of how it was fitted, and the encoder's weights that changed."""
    encoder = inputs.encoder
    embedders = inputs.embedders
    options = inputs.options
    if len(inputs.names) == 1 and options.mode != "instant":
        log.info("A single class has no other to train against, so the mode is instant.")
        options = replace(options, mode="instant", recipe=None, base=None, blocks=None, batch=None)
        inputs = replace(inputs, options=options)
    embeddings = embedders.embed_examples(encoder, inputs.examples, "Embedding examples")
    inputs = replace(inputs, examples=replace(inputs.examples, embeddings=embeddings))
    device = None if options.mode == "instant" else choose_device(options.device)
    # A Stage-1 model of an earlier release has no bank, and gives the head that it always gave.
    if options.recipe == "paper" or (inputs.start and inputs.bank is None):
        adapt = adapt_prototypes
        base_classes = 0 if inputs.base is None or device is None else len(inputs.base.names)
    else:
        adapt = adapt_kernel
        inputs = replace(inputs, bank=_bank_for_kernel(inputs))
        base_classes = _count_rivals(inputs)
    with ExitStack() as stack:
        if device is not None:
            stack.enter_context(repeatable(device))
            stack.enter_context(naming_memory("--batch or --blocks"))
        draft, weights, blocks = adapt(inputs, device)
    if weights:
        encoder = replace(encoder, graph=replace_weights(encoder.graph, weights))
    adaptation = Adaptation(
        mode=options.mode or "head",
        recipe=options.recipe or "default",
        base_classes=base_classes,
        seed=options.seed,
        device=describe_device(device),
        tuned_blocks=blocks,
        fewsight=version("fewsight"),
    )
    draft = replace(
        draft,
        bank=draft.bank or inputs.bank,
        probe_embeddings=embedders.embed_probes(encoder),
        target=aim_of(inputs.earlier.operating_point) if inputs.earlier else None,
    )
    return draft, adaptation, weights


def _bank_for_kernel(inputs: AdaptInputs) -> BaseBank | None:
    """Return the bank as this encoder embeds it. One from `--base` replaces any other."""
    encoder = inputs.encoder
    bank = inputs.bank if inputs.base is None else bank_of(inputs.base, encoder.preprocessing)
    is_from_stage_one = inputs.base is None and inputs.earlier is None
    if bank is None or is_from_stage_one:
        return bank
    return embedded_bank(bank, encoder, inputs.embedders.of(encoder))


def _count_rivals(inputs: AdaptInputs) -> int:
    """Return how many base classes are rivals, and say which are not."""
    if (bank := inputs.bank) is None or not bank.names:
        return 0
    is_taught = taught_classes(bank, inputs.examples, every_name(inputs.names, inputs.classes))
    taught = [name for name, marked in zip(bank.names, is_taught, strict=True) if marked]
    count = len(bank.names) - len(taught)
    left_out = (
        f" Left out, as taught or too like a taught class: {listed(taught)}." if taught else ""
    )
    log.info("Learning against %s.%s", counted(count, "base class", "base classes"), left_out)
    return count
