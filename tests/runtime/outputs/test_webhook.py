import hmac
import json

import pytest

from fewsight.runtime.outputs import delivery
from support.command import fewsight, free_port, json_lines
from support.servers import webhook_receiver

pytestmark = pytest.mark.slow


@pytest.fixture
def run(model, examples, monkeypatch):
    monkeypatch.setenv("FEWSIGHT_WEBHOOK_SECRET", "open sesame")
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    monkeypatch.setattr(delivery, "_RETRY_SECONDS", 0.05)

    def run(colour, *options, status=0):
        address = f"--webhook=http://127.0.0.1:{run.port}/hook?token=hidden"
        done = fewsight("run", model, examples / colour, "--json", address, *options, status=status)
        assert "hidden" not in done.stderr
        return done

    run.port = free_port()
    return run


def accepted(requests):
    return [json.loads(body) for _, body, status in requests if status == 204]


def test_messages_arrive_signed_and_in_order_though_the_receiver_fails(run):
    statuses = iter([503, 204, 401, 302, 204, 204, 204, 204])
    with webhook_receiver(run.port, lambda: next(statuses)) as requests:
        rows = json_lines(run("red", "--device-id=line-1"))

    assert accepted(requests) == [row | {"device": "line-1"} for row in rows]
    for headers, body, _ in requests:
        signed = headers["Fewsight-Timestamp"].encode() + b"." + body
        assert (
            headers["Fewsight-Signature"] == hmac.new(b"open sesame", signed, "sha256").hexdigest()
        )


def test_what_a_run_could_not_send_the_next_one_sends_from_the_journal(run, tmp_path):
    first = run("red", "--journal", tmp_path)
    with webhook_receiver(run.port) as requests:
        second = run("blue", "--journal", tmp_path)

    assert "5 webhook messages wait in the journal" in first.stderr
    ids = [row["event_id"] for row in json_lines(first) + json_lines(second)]
    assert [message["event_id"] for message in accepted(requests)] == ids


def test_a_message_that_is_refused_holds_up_no_other(run):
    statuses = iter([422, 204, 204, 204, 204])
    with webhook_receiver(run.port, lambda: next(statuses)) as requests:
        done = run("red")

    assert len(accepted(requests)) == 4
    assert "is given up: 127.0.0.1 answers 422" in done.stderr
