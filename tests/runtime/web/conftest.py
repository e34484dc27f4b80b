import pytest

from support.clips import save_clip, table


@pytest.fixture(scope="session")
def belt(tmp_path_factory):
    """A red square crosses, and then a yellow one."""
    crossings = [
        [table()] * 4 + [table((colour, x, 40)) for x in range(-24, 170, 12)]
        for colour in ("red", "yellow")
    ]
    return save_clip(tmp_path_factory.mktemp("clips") / "belt.mp4", crossings[0] + crossings[1])
