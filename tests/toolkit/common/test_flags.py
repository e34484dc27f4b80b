import pytest

from support.command import fewsight, json_lines


def test_a_second_value_for_an_option_is_used_with_a_warning(model, examples):
    done = fewsight("run", model, examples / "red", "--json", "--roi", "0,0,9,9", "--roi=1,1,8,8")

    assert "--roi is given 2 times, and only the last is used" in done.stderr
    assert {tuple(row["box"]) for row in json_lines(done)} == {(1, 1, 8, 8)}


@pytest.mark.parametrize(
    "words",
    [
        ["info", "absent", "--json", "--json"],
        ["episodes", "absent", "absent", "--method=oal", "--method=ofl"],
    ],
)
def test_switches_and_options_with_several_values_may_repeat(words):
    notices = fewsight(*words, status=1).stderr

    assert "absent" in notices
    assert "is given" not in notices
