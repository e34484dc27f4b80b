"""The tuned numbers of recognition, each with its unit and its reason. See docs/method.md.

Those that answering needs stay below this package: the second look's in `toolkit/model/framing.py`,
and the shortlist's in `inference/loaded_model.py`.
"""

# --- Altered views. `augmentation.py` has the range of each alteration.
MAX_VIEWS = 1200  # in a model; each costs a pass through the encoder
AMPLE_VIEWS = 700  # Up to so many, a turned thing gets three more than the usual seven.
MAX_EXAMPLES_PER_CLASS = 300  # that become anchors; the fit is cubic in them
UPRIGHT_DEGREES = 15.0  # either way; more would turn one letter or arrow into another
# Of the turned views, the share that lands in a wrong class, beyond that of the upright ones.
# Produce and tableware give about 0.1, give or take 0.035; handwriting gives 0.4.
USUAL_TURNING_LOSS = 0.15
ORIENTATION_TRIAL_EXAMPLES = 100  # enough to measure that share

# --- Choosing the encoder and its detail, by the held-out AUROC of a sample of the examples.
CHOICE_CLASSES = 24  # in the sample; each candidate embeds all of it
CHOICE_EXAMPLES_PER_CLASS = 5
NEGLIGIBLE_AUROC = 0.005  # a loss that counts as none, however surely it is measured
ENOUGH_AUROC = 0.98  # Above it, a stronger encoder is not worth its download.
MIN_CLASSES_FOR_LEAST_DETAIL = 5  # With fewer classes or examples, a real loss passes for noise.
MIN_EXAMPLES_FOR_LEAST_DETAIL = 20
COARSER_PATCHES = (17, 20)  # pixels, as at 182 and 154; with less detail, examples hide the loss

# --- The kernel head. `KernelSettings` has the sharpness and the centre's weight, which are stored.
KERNEL_TEMPERATURE = 0.06  # output for each unit of a logit; it scales scores, not decisions
RIDGE = 0.1  # beside a kernel of 1 on the diagonal; more smooths over single views
VIEW_WEIGHT = 0.6  # in the whitening, of how views differ beside how examples differ
MIN_VIEW_DISTANCE = 1e-3  # cosine distance; views of a plain picture hardly differ
MAX_UNGROUPED_ANCHORS = 2400  # The fit is cubic in a group's anchors, so a larger model is split
MAX_ANCHORS_PER_GROUP = 1000  # into groups of this size.
# On the outputs of a new class that has no views yet. More keeps more, and from 1.4 also accepts
# more unknown things than the finished class does.
PROVISIONAL_GAIN = 1.3
KERNEL_STEPS = 30  # episodes of `head`, which learns only two numbers
MIN_CLASSES_TO_TRUST_TUNING = 5  # What parts fewer says little about things that were not taught.

# --- The prototype head.
PROTOTYPE_TEMPERATURE = 0.06  # squared distance for each unit of a logit
OPEN_WEIGHT = 0.2  # `a` of Eq. 1: how much likeness to all classes at once counts against a picture
SHRINKAGE = 2.0  # mean eigenvalues added to the within-class covariance, which few examples give
CENTRE_WEIGHTS = (0.5, 0.75, 1.0, 1.5, 2.0, 3.0)  # to choose from, in lengths of the class token

# --- Tuning the encoder in `full`, and the base set.
CPU_BLOCKS = 3  # last blocks; the frozen ones are cached, which makes a CPU fast enough
ENCODER_STEPS = 40  # More fit the examples better, and take longer in each fold.
ENCODER_RATE = 1.5e-4  # of Adam
BATCH = 16  # pictures a step; memory grows with it
PAPER_BATCH = 32  # pictures; the paper's step takes a whole support set, of 25 at most
CACHED_VIEWS = 240  # in all; each costs a pass through the frozen blocks
MAX_BASE_PICTURES = 512  # Each costs a pass through the encoder.
MIN_BASE_CLASSES = 32  # With fewer, the paper's Table 5 does worse than with none.
SAME_CLASS_DISTANCE = 1.1  # in distances within a class; a nearer base class is a taught one
LONE_EXAMPLE_ALLOWANCE = 0.3  # on top of that, over the number of examples; few show it roughly

# --- Calibration.
FOLDS = 5  # each a fit of the head; five examples a class are then left out one at a time
TUNED_FOLDS = 3  # each a tuning of the encoder
STAND_IN_WORTH = 10  # real unknown pictures that the held-out classes count as; one must not rule
MIN_UNKNOWN_PICTURES = 5  # that make up for too few classes
MIN_KNOWN_PICTURES = 3  # for `calibrate --known`; fewer show no spread
KNOWN_STEEPNESS = 4.0  # of their fit, in log odds for each deviation of the held-out scores
KNOWN_PICTURES_WEIGHT = 2.3  # in that fit, beside 1 for the unknown things
MAX_MEASURABLE_SHARE = 0.95  # Past it, held-out scores are too few to be stricter than the default.
MIN_SCORE_SPREAD = 0.02  # unknown score; engines are judged by their error beside the spread
# Of a kernel head, in outputs, of which a class's own anchors get about 1.
MIN_OUTPUT_SPREAD = 0.15  # Its held-out outputs may all be alike.
FIT_STEEPNESS = 20.0  # of the threshold's fit, in log odds for a whole unit of output
KNOWN_WEIGHT = 0.85  # in that fit, beside 1 for all unknown things together
CHANGED_WEIGHT = 0.15  # of things that have changed more than any view shows,
CHANGED_OUTPUT = 0.4  # and the share of an example's output that those get
LOOK_ALIKE_WORTH = 0.1  # held-out classes that an untaught look-alike counts as,
LOOK_ALIKE_OUTPUT = 0.8  # and its share; a broken part gets nearly as much as a good one
MIN_CLIP_OUTPUT = 0.66  # of the views of a clip's frames; an orange gets 0.6 of an apple's
ONE_SHOT_OUTPUT = 0.3  # of a known thing, where no example can be held out
CLASS_LEAD_SHARE = 0.25  # of its lead over the other classes' outputs, that a class asks on top
CONFIDENCE_SLOPE = 6.0  # log odds for a whole unit of output; more overrates look-alikes
# Of a prototype head.
MAX_KNOWN_DEVIATIONS = 3.0  # past the knowns' mean; few classes are further apart than unknowns
MIN_MARGIN = 0.2  # of the gap between knowns and unknowns, for near-identical examples
ONE_SHOT_MARGIN = 0.2  # of the way from the unknowns' mean to a perfect match

# --- Findings.
OUTLIER_FACTOR = 3.0  # times further from its class than the class's other examples are
DUPLICATE_DISTANCE = 0.004  # cosine distance; a picture that was saved again moves by less
CONFUSED_SHARE = 0.25  # of a class's held-out examples; fewer mistakes are usual among look-alikes

# --- Corrections. The spacing is the usual cosine distance from an example to its nearest
# neighbour, and the class size that between two pictures of one thing.
CORRECTION_BUDGETS = {"known": 20, "unknown": 200, "empty": 10}  # pictures; each slows the fit
REPEAT_DISTANCE = 0.25  # spacings; a nearer picture has nothing to teach
SAME_THING_DISTANCE = 0.7  # class sizes; a nearer picture contradicts an example of another class
# A claim is held if its class is so many times as far as the nearest, with so many before it.
CONTRADICTIONS = ((1.6, 1), (1.3, 3))
MIN_CLASS_SIZE = 0.3  # of the distance between classes, for examples that are all but the same
LONE_SPACING = 0.1  # cosine distance, for a model of one example

# --- Review groups.
OTHER_THING_DISTANCE = 2.25  # class sizes; further pictures are never neighbours
GROUP_NEIGHBOURS = 5  # the rank at which a neighbour's weight falls to 1 / e
GROUP_DISTANCE = 0.75  # cosine distance between neighbour lists; more gives larger, mixed groups

# --- Drift.
DRIFT_EVENTS = 60  # the newest of a camera; more notice a change later
MIN_DRIFT_EVENTS = 30  # Fewer may be one unusual basket.
DRIFT_QUANTILE = 0.25  # The best quarter is judged, since the others may well be unknown things.
MIN_DRIFT_MARGIN = 0.15  # of the examples' own margin to the threshold

# --- The detector. `detector/compositing.py` has the range of each alteration.
DETECTOR_PICTURES = 48  # to train on; each costs a pass through the encoder, and is held in memory
DETECTOR_STEPS = 500
DETECTOR_BATCH = 6  # pictures a step
DETECTOR_RATE = 4e-3  # of AdamW, at the top of its one cycle
MAX_CUTOUTS = 120  # things; each costs a GrabCut
MAX_PASTED = 16  # things in a picture
MAX_COVERED_SHARE = 0.3  # of a picture, by their boxes
MIN_VISIBLE_SHARE = 0.6  # of a box, after others are pasted over it
SCORE_BELL = 0.17  # the deviation of a thing's scores around its centre, in sides of its box
MIN_BOX_SCORE = 0.15  # Cells whose score should be at least this also learn the box.
