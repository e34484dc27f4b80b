import pytest

from fewsight.runtime import AdaptOptions, FewsightError
from fewsight.runtime.commands.demo import walkthrough
from fewsight.runtime.sources.video import read_video
from support.command import fewsight


@pytest.mark.slow
def test_the_demo_rejects_the_untaught_thing_and_leaves_a_video(tmp_path):
    done = fewsight("demo", cwd=tmp_path)

    assert "synthetic" in done.stdout
    assert "unknown" in next(line for line in done.stdout.splitlines() if "bottle" in line)
    assert sum(1 for _ in read_video(tmp_path / "fewsight-demo" / "annotated.mp4")) == 4 * 29


@pytest.mark.slow
def test_the_demo_fails_on_a_wrong_answer(tmp_path, transformer, monkeypatch):
    # The bottle is then a second name for a thing that was taught.
    from fewsight.runtime.commands.demo.scene import THINGS

    monkeypatch.setitem(THINGS, "bottle", THINGS["apple"])

    with pytest.raises(FewsightError, match="The demo got"):
        walkthrough.run_demo(tmp_path, AdaptOptions(encoder=transformer, mode="instant"))


def test_the_demo_spares_a_folder_that_is_not_its_own(tmp_path):
    (tmp_path / "mine.txt").touch()

    with pytest.raises(FewsightError, match="holds other files"):
        walkthrough.run_demo(tmp_path, AdaptOptions())
