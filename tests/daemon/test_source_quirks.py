"""Brokers and servers that are set up, or behave, otherwise than usual."""

import json
import shutil
import socket
import stat
import subprocess
from datetime import UTC, datetime, timedelta

import pytest
from asyncua import ua
from asyncua.server.internal_session import InternalSession
from confluent_kafka import Producer
from support.live import eventually
from support.peers import FaultyKafka, KafkaMock, Mosquitto, OpcServer
from support.requirements import program

from farwatch.config import load_config
from farwatch.daemon import export, sources
from farwatch.daemon.sources import kafka, opcua, opcua_session

ROWS = {"input": {"time": "t", "label": "y"}, "monitors": {"s": {"threshold": 5}}}
VALUES = {
    "input": {"time": "time", "tag": "tag", "value": "value"},
    "faults": {"settle": 0},
    "monitors": {"s*": {"threshold": 5}},
}
START = datetime(2024, 1, 1, tzinfo=UTC)


def row(step):
    return {"t": 1_700_000_000 + step, "y": 0, "s": 1}


class TestMqtt:
    @pytest.fixture
    def broker(self, stopped, tmp_path):
        settings = "allow_anonymous true\nallow_duplicate_messages true"
        return stopped(Mosquitto(tmp_path, settings).start())

    def subscribed(self, running, broker, topic, **more):
        return running(VALUES, type="mqtt", url=broker.url, topic=topic, **more).start().connects()

    def test_a_shared_subscription(self, running, broker):
        live = self.subscribed(running, broker, "$share/group/p/{tag}")
        broker.publish([("p/s", "1")] * 3)
        live.reaches(3)

    @pytest.mark.parametrize("name", [None, "plant"])
    def test_a_wider_topic_keeps_the_session_and_counts_once(self, running, broker, name):
        live = self.subscribed(running, broker, "p/a/{tag}", name=name)
        broker.publish([("p/a/s", "1")], retain=True)
        live.reaches(1).stop()
        broker.publish([("p/a/s", "2")])
        live.start(topic="p/+/{tag}").connects()
        broker.publish([("p/a/s", "3"), ("p/b/s", "9")])
        eventually(lambda: live.streams[0]["total"]["fp"])
        assert (live.counted, live.status["gaps"]) == (4, 0)

    def test_what_is_never_usable_is_not_ok(self, running, broker):
        live = self.subscribed(running, broker, "p/{tag}")
        broker.publish([("p/other", "1")])
        assert live.says("none of its messages")["is_up"]
        broker.publish([("p/s", "{broken")])
        assert not live.says("nothing that can be read")["is_up"]
        broker.publish([("p/s", "1")])
        eventually(lambda: live.status["problem"] is None)

    @pytest.mark.parametrize("version", ["5", "3.1.1"])
    def test_a_copy_of_the_state_is_named(self, running, broker, version):
        first = self.subscribed(running, broker, "p/{tag}", version=version)
        first.stop()
        second = running(VALUES, **first.config["sources"][0])
        shutil.copytree(first.folder / "state", second.folder / "state")
        first.start(), second.start()
        first.says("copy of daemon.state")
        eventually(lambda: first.status["gaps"])

    def test_a_packet_id_may_be_used_again_at_once(self, running):
        def read(link):
            kind, size = link.recv(2)
            return kind >> 4, link.recv(size) if size else b""

        def serve(flags):
            """One connection, with one value under packet id 1."""
            with server.accept()[0] as link:
                read(link)
                link.sendall(b"\x20\x02\x01\x00")
                link.sendall(b"\x90\x03" + read(link)[1][:2] + b"\x01")
                link.sendall(bytes([0x32 | flags, 8]) + b"\x00\x03p/s\x00\x011")
                assert [read(link)[0], read(link)[0]] == [4, 12]  # PUBACK, PINGREQ
                link.sendall(b"\xd0\x00")

        with socket.create_server(("127.0.0.1", 0)) as server:
            server.settimeout(30)
            url = f"mqtt://127.0.0.1:{server.getsockname()[1]}"
            live = running(VALUES, type="mqtt", url=url, topic="p/{tag}", version="3.1.1").start()
            serve(flags=0)
            serve(flags=8)  # a new value, marked as sent before, since the connection had gone
        live.reaches(2)

    def test_a_private_authority_without_key_usage(self, running, stopped, tmp_path):
        new = "req -x509 -newkey rsa:2048 -nodes"
        for options in (
            "-subj /CN=ca -keyout ca.key -out ca.pem",
            "-subj /CN=b -CA ca.pem -CAkey ca.key -keyout k.pem -out c.pem"
            " -addext subjectAltName=IP:127.0.0.1",
        ):
            command = [program("openssl"), *f"{new} {options}".split()]
            subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
        files = f"certfile {tmp_path}/c.pem\nkeyfile {tmp_path}/k.pem\nallow_anonymous true"
        port = stopped(Mosquitto(tmp_path, files).start()).port
        settings = {"type": "mqtt", "topic": "p/{tag}", "ca": tmp_path / "ca.pem"}
        running(VALUES, url=f"mqtts://127.0.0.1:{port}", **settings).start().connects()
        running(VALUES, url=f"mqtts://localhost:{port}", **settings).start().says("mismatch")


class TestKafka:
    @pytest.fixture(autouse=True)
    def quick(self, monkeypatch):
        monkeypatch.setattr(kafka, "_SURVEY_SECONDS", 0.3)

    def test_no_rights_on_the_group_and_a_partition_without_a_leader(self, running):
        cluster = FaultyKafka()
        for partition in range(3):
            cluster.produce([(None, row(partition))], partition=partition)
        cluster.refuse_group()
        cluster.set_leader(2, -1)
        live = running(ROWS, type="kafka", brokers=cluster.brokers, topic="scores").start()
        assert live.reaches(2).says("no leader")["is_up"]
        cluster.set_leader(2, 1)
        eventually(lambda: live.reaches(3).status["problem"] is None)

    def test_transactions_leave_no_backlog(self, running):
        cluster = KafkaMock()
        producer = Producer({"bootstrap.servers": cluster.brokers, "transactional.id": "a"})
        producer.init_transactions(30)
        for step in range(2):
            producer.begin_transaction()
            producer.produce("scores", json.dumps(row(step)), partition=0)
            producer.commit_transaction(30)
        live = running(ROWS, type="kafka", brokers=cluster.brokers, topic="scores").start()
        live.reaches(2)
        eventually(lambda: live.status["backlog"] == 0)

    def test_a_topic_that_was_made_again(self, running):
        old, new = KafkaMock(), KafkaMock()
        old.produce([(None, row(step)) for step in range(3)], partition=0)
        live = running(ROWS, type="kafka", brokers=old.brokers, topic="scores").start()
        live.reaches(3).stop()
        old.produce([(None, row(3))], partition=0)
        assert live.start().reaches(4).status["gaps"] == 0
        live.stop()
        new.produce([(None, row(step)) for step in range(10, 20)], partition=0)
        (gap,) = live.start(brokers=new.brokers).reaches(14).status["latest_gaps"]
        assert "made again" in gap["what"]

    def test_latest_also_holds_for_a_partition_that_the_config_gains(self, running):
        cluster = KafkaMock()
        cluster.produce([(None, row(0))], partition=1)
        settings = {"brokers": cluster.brokers, "topic": "scores", "start": "latest"}
        live = running(ROWS, type="kafka", partitions=[0], **settings).start().connects()
        live.stop()
        live.start(partitions=[0, 1]).connects()
        cluster.produce([(None, row(1) | {"s": 9})], partition=1)
        eventually(lambda: live.streams[0]["total"]["fp"])
        assert live.counted == 1


class TestOpcUa:
    @pytest.fixture
    def server(self, stopped, tmp_path, monkeypatch):
        monkeypatch.setattr(opcua, "_HISTORY_DELAY_SECONDS", 0.3)
        monkeypatch.setattr(opcua_session, "RETRY_SECONDS", 0.2)
        monkeypatch.setattr(opcua_session, "PAGE", 4)
        made = stopped(OpcServer(tmp_path, ["s", "s2"], has_history=True, is_secure=False))
        made.write([("s", START, 0), ("s2", START, 0)])
        return made

    def watching(self, running, server, nodes=None, **more):
        settings = {"url": server.url, "security": "none", "nodes": nodes or {"s": "ns=2;s=s"}}
        return running(VALUES, type="opcua", **settings, **more).start()

    def write(self, server, *steps):
        server.write([("s", START + timedelta(seconds=s), n + 1) for n, s in enumerate(steps)])

    def test_history_in_pages_with_shared_timestamps(self, running, server):
        live = self.watching(running, server).reaches(1)
        live.stop()
        self.write(server, 0, 0, *range(1, 16), 16, 16, 16)
        assert live.start().reaches(21).status["gaps"] == 0
        live.stop()
        assert live.start().connects().reaches(21).streams[0]["skipped"]["repeated"] == 0

    def test_a_history_that_fails_halfway_is_a_gap(self, running, server, monkeypatch):
        live, read = self.watching(running, server).reaches(1), InternalSession.history_read
        live.stop()
        self.write(server, *range(1, 21))

        async def failing(session, wanted):
            assert wanted.TimestampsToReturn == ua.TimestampsToReturn.Source
            results = await read(session, wanted)
            if (
                wanted.NodesToRead[0].ContinuationPoint
                or wanted.HistoryReadDetails.StartTime > START
            ):
                results[0].StatusCode = ua.StatusCode(ua.StatusCodes.BadResourceUnavailable)
            return results

        monkeypatch.setattr(InternalSession, "history_read", failing)
        live.start()
        eventually(lambda: live.status["gaps"])

    def test_a_strict_server_that_is_still_loading(self, running, server, monkeypatch):
        create, loading = InternalSession.create_monitored_items, {"s2"}
        most = ua.DataValue(ua.Variant(1, ua.VariantType.UInt32))
        server._run(server.server.write_attribute_value(ua.NodeId(11714), most))

        async def strict(session, wanted):
            (item,) = wanted.ItemsToCreate
            refusal = "BadFilterNotAllowed" if item.RequestedParameters.Filter else None
            refusal = (
                "BadNodeIdUnknown" if item.ItemToMonitor.NodeId.Identifier in loading else refusal
            )
            if refusal:
                return [
                    ua.MonitoredItemCreateResult(ua.StatusCode(getattr(ua.StatusCodes, refusal)))
                ]
            (made,) = await create(session, wanted)
            made.RevisedSamplingInterval = 5000
            return [made]

        monkeypatch.setattr(InternalSession, "create_monitored_items", strict)
        assert server._run(server.server.register_namespace("urn:plant")) == 2
        live = self.watching(running, server, {"s": "nsu=urn:plant;s=s", "s2": "ns=2;s=s2"})
        assert live.reaches(1).says("BadNodeIdUnknown")["is_up"]
        loading.clear()
        assert live.reaches(2).says("samples every 5000 ms")["is_up"]

    def test_the_trigger_can_leave_out_values_that_are_only_stamped_anew(self, running, server):
        live = self.watching(running, server, trigger="value").reaches(1)
        server.write([("s", START + timedelta(seconds=s), 9 * (s == 5)) for s in range(1, 6)])
        eventually(lambda: live.streams[0]["total"]["fp"])
        assert live.counted == 2

    def test_the_usual_port_and_a_backup_of_the_key(self, bench, tmp_path):
        source = {
            "type": "opcua",
            "url": "opc.tcp://plc/a",
            "security": "none",
            "nodes": {"s": "i=1"},
        }
        (made,) = sources.configured(load_config(VALUES | {"sources": [source]}))
        assert made._session._url == "opc.tcp://plc:4840/a"
        daemon = bench(VALUES)
        for path in opcua_session._own_certificate(daemon.folder / "state"):
            export.backup(daemon.config, folder := tmp_path / path.stem)
            assert (folder / path.name).read_bytes() == path.read_bytes()
            assert stat.S_IMODE((folder / path.name).stat().st_mode) == 0o600
