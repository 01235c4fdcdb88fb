"""Every page arrives: against servers that refuse, stall and limit, and a real Alertmanager."""

import signal
import socket
import ssl
import subprocess
import threading
import time
from contextlib import closing, suppress
from datetime import UTC, datetime, timedelta

import pytest
from support.live import Receiver, alertmanager_for, eventually, session
from support.requirements import program

from farwatch import FarwatchError
from farwatch.config import load_config
from farwatch.daemon import sinks

START, DAY = 1_700_000_000, 86_400
LIMITS = [{"metric": "far", "max": 0, "window": 2}, {"metric": "mar", "max": "10%"}]
CONFIG = {
    "input": {"time": "t", "unit": "u", "label": "y"},
    "monitors": {"s": {"constraints": LIMITS}},
}


def rows(scores, unit="A", first=0, step=1):
    return [
        {"t": START + first + step * n, "u": unit, "s": s, "y": 0} for n, s in enumerate(scores)
    ]


def webhook(receiver, **more):
    return {"type": "webhook", "url": receiver.url, **more}


def units(receiver):
    return [alert["unit"] for alert in receiver.alerts]


def test_messages_are_bounded_and_one_refused_alert_blocks_no_other(daemon, receivers):
    plain, small, picky = receivers
    small.answer = lambda body: 413 if len(body) > 20_000 else 200
    picky.answer = lambda body: 400 if b'"u0500"' in body else 200
    running = daemon(CONFIG | {"sinks": list(map(webhook, receivers))})
    names = [f"u{n:04}" for n in range(1000)]
    running.post([row for name in names for row in rows([1], name)])
    eventually(lambda: all(names[-1] in units(each) for each in receivers))
    assert (units(plain), units(small), units(picky)) == (names, names, names[:500] + names[501:])
    assert max(size for _, size in plain.calls) < 110_000
    assert len(small.calls) < 50
    eventually(lambda: running.call("GET", "status")["sinks"][2]["set_aside"] == 1)
    eventually(lambda: "set aside" in str(running.call("GET", "status")["problems"]))


def test_alerts_wait_for_a_sink_that_is_refused_or_renamed(daemon_for, receivers):
    pager = receivers[0]
    pager.status, pager.retry_after = 401, 2
    daemon = daemon_for(CONFIG | {"sinks": [webhook(pager)]}).start()
    for n in range(30):
        daemon.post(rows([1, 0, 0, 0, 0], f"over {n}"))
    daemon.post(rows([1], "firing"))
    eventually(lambda: len(pager.calls) > 1)
    assert pager.calls[1][0] - pager.calls[0][0] >= 2
    daemon.configure(CONFIG | {"sinks": [webhook(pager, name="pager")]})
    daemon.process.send_signal(signal.SIGHUP)
    eventually(lambda: "config reloaded" in daemon.log)
    pager.status = 200
    assert len(eventually(lambda: pager.alerts)) == 61
    lines = pager.messages[0]["text"].splitlines()
    assert ("s on firing" in lines[0], lines[-1]) == (True, "... and 11 that have ended.")


@pytest.mark.parametrize("start", [b"HTTP/1.1 2", b"HTTP/1.1 500 No\r\nX: "])
def test_a_reply_that_drips_meets_the_deadline(start):
    def drip():
        with suppress(OSError), server.accept()[0] as link:
            link.sendall(start)
            while True:
                link.sendall(b"0")
                time.sleep(0.1)

    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=drip, daemon=True).start()
        sink = {
            "type": "webhook",
            "url": f"http://127.0.0.1:{server.getsockname()[1]}",
            "timeout": "1s",
        }
        with pytest.raises(FarwatchError, match="answer"):
            sinks.configured(load_config(CONFIG | {"sinks": [sink]}))[0].send_test()


def test_a_private_ca(tmp_path):
    def openssl(words):
        subprocess.run(
            [program("openssl"), *words.split()], cwd=tmp_path, check=True, capture_output=True
        )

    request = "req -x509 -newkey rsa:2048 -nodes"
    openssl(f"{request} -subj /CN=ca -keyout ca.key -out ca.pem")
    openssl(
        f"{request} -subj /CN=s -CA ca.pem -CAkey ca.key -keyout s.key -out s.pem"
        " -addext subjectAltName=IP:127.0.0.1"
    )
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "s.pem", tmp_path / "s.key")
    with closing(Receiver(context)) as receiver:
        trusting = webhook(receiver, ca=tmp_path / "ca.pem")
        other_host = trusting | {"url": receiver.url.replace("127.0.0.1", "localhost")}
        good, *bad, _ = sinks.configured(
            load_config(CONFIG | {"sinks": [trusting, webhook(receiver), other_host]})
        )
        good.send_test()
        for sink in bad:
            with pytest.raises(FarwatchError, match="TLS"):
                sink.send_test()
        assert len(receiver.alerts) == 1


def test_each_apprise_target_is_tried_alone_and_gets_a_text_that_fits(daemon, receivers):
    working, broken, _ = receivers
    broken.status = 403
    urls = [each.url.replace("http", "json") + "/sesame" for each in (working, broken)]
    running = daemon(
        CONFIG | {"sinks": [{"type": "apprise", "url": ", ".join(urls), "group_wait": 0}]}
    )
    running.post(rows([1]))
    eventually(lambda: len(broken.calls) > 3)
    problems = [sink["problem"] for sink in running.call("GET", "status")["sinks"]]
    assert (len(working.calls), problems[0], "403" in problems[1]) == (1, None, True)
    assert "sesame" not in problems[1] + running.log

    config = load_config(CONFIG | {"sinks": [{"type": "apprise", "url": urls[0]}]})
    (sender,) = sinks.senders.for_sink(config.sinks[0], config)
    (alert,) = running.report()["alerts"][-1:]
    for limit in (2000, 1024, 160):
        sender._service.body_maxlen = limit
        sender.send([alert | {"episode": str(n), "unit": "Kühler"} for n in range(12)])
        text = working.messages[-1]["message"]
        assert len(text) <= limit
        assert (text.startswith("confirmed: s on Kühler"), text.endswith(" more.")) == (True, True)


def test_a_real_alertmanager_with_its_defaults_notifies_what_was_brief(daemon, receivers, tmp_path):
    pager = receivers[0]
    with alertmanager_for(tmp_path, pager.url) as url:
        running = daemon(CONFIG | {"sinks": [{"type": "alertmanager", "url": url}]})
        missed = [row | {"y": int(n == 1)} for n, row in enumerate(rows([0, 0, 0], "deaf"))]
        running.post(rows([1, 0, 0, 0, 0], "brief") + missed)
        firing = {
            a["labels"]["unit"]
            for a in eventually(lambda: pager.alerts, 120)
            if a["status"] == "firing"
        }
        assert firing == {"brief", "deaf"}
        # Alerts that join a group which has just been notified wait five minutes.
        for alert in session().get(f"{url}/api/v2/alerts").json():
            assert datetime.fromisoformat(alert["endsAt"]) > datetime.now(UTC) + timedelta(
                minutes=6
            )


@pytest.mark.parametrize("way", ["request", "file"])
def test_a_backlog_pages_only_for_what_is_not_long_over(daemon_for, receivers, tmp_path, way):
    backlog = rows([1] * 60_000 + [0] * 60_000 + [1], step=10)
    text = "t,u,s,y\n" + "".join(f"{row['t']},A,{row['s']},0\n" for row in backlog)
    (tmp_path / "log.csv").write_text(text)
    sources = [{"type": "file", "path": "log.csv"}] * (way == "file")
    daemon = daemon_for(CONFIG | {"sinks": [webhook(receivers[0])], "sources": sources}).start()
    if way == "request":
        daemon.post(text)
    (alert,) = eventually(lambda: receivers[0].alerts)
    assert alert == daemon.report()["alerts"][-1]
    assert "resolved" in [alert["event"] for alert in daemon.report()["alerts"]]
