from pathlib import Path

import pytest

from fewsight.runtime.web.wording import _numbered, for_page


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("--roi reaches outside the picture", "the region reaches outside the picture"),
        ("Few are rejected. Give others with --unknown.", "Few are rejected."),
        ("It has no class 'a'. `fewsight info` lists them.", "It has no class 'a'."),
        ("They download once; offline, give --encoder a folder.", "They download once."),
        ("/srv/shop has never been changed.", "The model has never been changed."),
        ("The head file of the model /srv/shop is cut.", "The head file of the model is cut."),
        ("/srv/shop/manifest.json is damaged.", "A file of the model is damaged."),
        ("It already has a class '--keep'.", "It already has a class '--keep'."),
        ("/srv/shop2 is full.", "/srv/shop2 is full."),
    ],
)
def test_the_cause_stays_and_the_terminal_goes(text, shown):
    assert for_page(text, Path("/srv/shop")) == shown


def test_examples_are_named_by_their_place():
    files = ["image.jpg", "a (1).png", "image.jpg"]

    assert _numbered("a (1).png and image.jpg of x", files) == "Example 2 and an example of x"
