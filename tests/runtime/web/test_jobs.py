import pytest

from fewsight.runtime.web.jobs import Job


@pytest.mark.slow
def test_an_error_after_the_work_fails_the_job_instead_of_leaving_it_running():
    def load():
        raise MemoryError

    end = Job("head", int, load).wait()

    assert (end.state, "memory" in end.error.lower()) == ("failed", True)
