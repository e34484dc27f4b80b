"""From a model's examples to its kernel head: the same steps for `adapt` and for every change."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass, replace

import numpy as np

from .....toolkit.choices import Orientation
from .....toolkit.common.arrays import Arrays, Floats, Integers, Mask
from .....toolkit.model.examples import UNKNOWN, Examples, picture_hash
from .....toolkit.model.kernel_head import KernelHead
from .....toolkit.model.manifest import KERNEL_FORMAT, Centre, KernelSettings, Scoring
from .....toolkit.model.storage import StoredModel
from .....toolkit.model.views import BASE, Views
from ...base_set import with_current_rivals
from ...embedding import Embedder
from ...noise_rule import is_as_good
from ...settings import (
    FOLDS,
    MAX_EXAMPLES_PER_CLASS,
    MIN_OUTPUT_SPREAD,
    PROVISIONAL_GAIN,
    USUAL_TURNING_LOSS,
)
from ...view_plan import SECOND_LOOK, ViewPlanner, framing_of
from ..draft import ModelDraft
from ..folds import example_folds
from ..threshold import HeldOutScores
from .class_thresholds import unknown_scores, with_class_thresholds
from .regression import Kernel, Regression, fitted_groups


@dataclass(frozen=True)
class KernelDraft(ModelDraft):
    format_version = KERNEL_FORMAT

    head: KernelHead
    _: KW_ONLY
    kernel: KernelSettings
    views: Views

    @classmethod
    def fit(
        cls,
        names: list[str],
        examples: Examples,
        settings: KernelSettings,
        views: Views,
        spare: Views,
        centre: Centre | None,
    ) -> KernelDraft:
        """Fit the head to `views`. Each example gets the held-out scores of its unaltered view."""
        head, views = cross_validated(views, Kernel.of(views, settings, centre))
        head = with_class_thresholds(head, views, examples.are_frames())
        plain = views.keeping(views.numbers == 0)
        found = _places(examples, plain)
        columns = {
            name: np.where(found >= 0, values[found], -1 if name == "predicted" else np.nan)
            for name, values in vars(unknown_scores(head, plain)).items()
        }
        examples = replace(examples, **columns)  # type: ignore[arg-type]
        return cls(names, head, examples, kernel=settings, views=views.plus(spare))

    def refitted(self, before: ModelDraft, model: StoredModel, embed: Embedder) -> ModelDraft:
        centre = model.manifest.encoder.centre
        planner = ViewPlanner(self.examples, model.manifest.adaptation.seed)
        stored = with_current_rivals(self.views, model, self.examples, self.names)
        planned = planned_views(planner, self.kernel, centre, stored, embed)
        fitted = self.fit(self.names, self.examples, *planned, centre)
        return replace(
            fitted, probe_embeddings=self.probe_embeddings, target=self.target, known=self.known
        )

    def provisional(self, new: Examples, model: StoredModel) -> ModelDraft | None:
        """Add the examples as anchors, without views. The whitening and the thresholds stay."""
        if len(new.labels) > MAX_EXAMPLES_PER_CLASS or not self.is_provisional:
            return None
        views = with_current_rivals(self.views, model, self.examples, self.names)
        if self.kernel.orientation == "upright":  # The turned ones are spare.
            views = views.keeping(views.numbers >= 0)
        head = self.head
        points = head.project(np.concatenate([views.embeddings, new.embeddings]))
        groups = fitted_groups(points, np.concatenate([views.labels, new.labels]), head.sharpness)
        added = 0, len(self.names) - len(head.offsets)
        gains = np.pad(np.ones_like(head.offsets), added, constant_values=PROVISIONAL_GAIN)
        groups = tuple(replace(g, weights=g.weights * gains[g.classes]) for g in groups)
        offsets = np.pad(head.offsets, added, "mean")
        return replace(self, head=replace(head, groups=groups, offsets=offsets))

    @property
    def is_provisional(self) -> bool:
        """Tell whether some examples are not among the views yet."""
        wanted = np.bincount(self.taught().labels).clip(max=MAX_EXAMPLES_PER_CLASS).sum()
        return bool(((self.views.numbers == 0) & (self.views.labels >= 0)).sum() < wanted)

    def evidence(self) -> HeldOutScores:
        """Count no altered view as known, since the estimates are for pictures like examples."""
        every, plain = (
            HeldOutScores.of(unknown_scores(self.head, views), views.labels, lambda *_: 0.0)
            for views in (self.views, self.views.keeping(self.views.numbers == 0))
        )
        spread = max(every.spread, MIN_OUTPUT_SPREAD / self.head.temperature)
        return replace(every, known=plain.known, is_right=plain.is_right, spread=spread)

    def scored_unknowns(self) -> tuple[Integers, Floats]:
        unknown = self.examples.keeping(self.examples.labels == UNKNOWN)
        return self.views.rivals[_places(unknown, self.views), 1], unknown.as_unknown

    def scoring(self) -> Scoring:
        framing = framing_of(self.examples)
        temperature = self.head.temperature
        return Scoring(temperature=temperature, pool="max", kernel=self.kernel, framing=framing)

    def stored_arrays(self) -> dict[str, Arrays]:
        return {"views": self.views.to_arrays()}


def _places(examples: Examples, views: Views) -> Integers:
    """Return the row of each example's unaltered view, or -1."""
    places = {identity: place for place, identity in enumerate(views.identities())}
    return np.array([places.get((picture_hash(p), 0), -1) for p in examples.pictures], np.int64)


def planned_views(
    planner: ViewPlanner,
    settings: KernelSettings,
    centre: Centre | None,
    stored: Views | None,
    embed: Embedder,
) -> tuple[KernelSettings, Views, Views]:
    """Return the settings with their orientation, the views to learn from, and spare ones.

    The spare ones only serve to choose the orientation again after a change.
    """
    base = stored and stored.keeping(stored.labels == BASE)
    before = stored
    trial = None
    if settings.is_orientation_automatic:
        trial = planner.embedded(planner.trial(), stored, embed)
        earlier = settings.orientation if stored and (stored.labels >= 0).any() else None
        chosen = choose_orientation(trial, Kernel.of(trial, settings, centre), earlier)
        settings = settings.model_copy(update={"orientation": chosen})
        stored = stored.plus(trial) if stored else trial
    views = planner.embedded(planner.training(settings.orientation, before), stored, embed)
    trial = trial or views
    used = set(views.identities())
    spare = trial.keeping(np.array([key not in used for key in trial.identities()]))
    return settings, views.plus(base) if base else views, spare


def choose_orientation(trial: Views, kernel: Kernel, earlier: Orientation | None) -> Orientation:
    """Choose "upright" if turning makes one class look like another, as with arrows or letters."""
    is_altered = trial.numbers != 0
    head = Regression(trial.keeping(~is_altered), kernel).head
    if len(head.offsets) == 1:
        return "any"
    altered = trial.keeping(is_altered)
    is_right = head.score(altered.embeddings).nearest == altered.labels
    owners = altered.owners()
    turned, upright = (
        np.bincount(owners[rows], is_right[rows]) / np.bincount(owners[rows])
        for rows in (altered.numbers < 0, altered.numbers > 0)
    )
    turned += USUAL_TURNING_LOSS
    # A change embeds new views, so the earlier choice stays while the two are within the noise.
    if earlier == "upright":
        return "upright" if is_as_good(upright, turned) else "any"
    return "any" if is_as_good(turned, upright) else "upright"


def cross_validated(views: Views, kernel: Kernel) -> tuple[KernelHead, Views]:
    """Return the head of all views, and the views with their held-out outputs."""
    outputs = np.full_like(views.outputs, np.nan)
    rivals = views.rivals.copy()
    for left_out in _left_out_rows(views):
        classes = np.unique(views.labels[~left_out & (views.labels >= 0)])
        places = np.where(np.isin(views.labels, classes), classes.searchsorted(views.labels), -1)
        regression = Regression(replace(views, labels=places).keeping(~left_out), kernel)
        rows = np.flatnonzero(left_out)
        found, best = regression.held_out(views.embeddings[rows], places[rows])
        outputs[rows] = np.fmax(outputs[rows], found)  # Each fold fills other gaps.
        rivals[rows, np.where(places[rows] >= 0, 0, 1)] = classes[best]
    scored = replace(views, outputs=outputs - views.finetune_bias, rivals=rivals)
    return Regression(views, kernel).head, _at_better_look(scored)


def _left_out_rows(views: Views) -> Iterator[Mask]:
    """Yield what each fold leaves out: first some pictures with their views, then some classes.

    A class leaves the whitening too. Left in, it would look more like the others than it is.
    """
    plain = views.keeping(views.numbers == 0)
    kinds, labels = np.unique(plain.labels, return_inverse=True)
    firsts = plain.pictures[np.unique(labels, return_index=True)[1]]
    of_pictures = example_folds(labels, FOLDS, firsts)
    of_pictures[(plain.labels < 0) & (of_pictures < 0)] = 0
    of_pictures[plain.labels == BASE] = -1
    of_classes = np.full(len(kinds), -1)
    if len(taught := np.flatnonzero(kinds >= 0)) > 1:
        of_classes[taught[firsts[taught].argsort()]] = np.arange(len(taught)) % FOLDS
    owners = views.owners()
    for folds in (of_pictures, of_classes[labels]):
        for fold in np.unique(folds[folds >= 0]):
            yield folds[owners] == fold


def _at_better_look(views: Views) -> Views:
    """Give each picture the outputs of its second look where those are higher, as `run` does."""
    outputs, rivals = views.outputs.copy(), views.rivals.copy()
    seconds = np.flatnonzero(views.numbers == SECOND_LOOK)
    firsts = np.flatnonzero(views.numbers == 0)[views.owners()[seconds]]
    for role, columns in enumerate((slice(0, 2), slice(2, 3))):  # as known, and as unknown
        best = np.fmax.reduce(views.outputs[:, columns], axis=1)
        is_better = best[seconds] > best[firsts]
        outputs[firsts[is_better], columns] = views.outputs[seconds[is_better], columns]
        rivals[firsts[is_better], role] = views.rivals[seconds[is_better], role]
    return replace(views, outputs=outputs, rivals=rivals)
