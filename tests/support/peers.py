"""A real Mosquitto, asyncua's server and librdkafka's mock cluster, all on loopback."""

import asyncio
import ctypes
import json
import logging
import re
import socket
import subprocess
import threading
from pathlib import Path

from asyncua import Server, ua
from asyncua.crypto.cert_gen import setup_self_signed_certificate
from confluent_kafka import Producer
from cryptography.x509.oid import ExtendedKeyUsageOID
from paho.mqtt import client as paho

from support.live import eventually, free_port
from support.requirements import program

DURABLE = "persistence true\nmax_queued_messages 0\n"


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Mosquitto:
    def __init__(self, folder, settings=DURABLE + "allow_anonymous true"):
        self.program = program("mosquitto")
        self.folder, self.port, self.process = folder, free_port(), None
        self.url = f"mqtt://127.0.0.1:{self.port}"
        lines = f"user root\nlistener {self.port} 127.0.0.1\npersistence_location {folder}/\n"
        (folder / "mosquitto.conf").write_text(f"{lines}{settings}\n")

    def start(self):
        command = [self.program, "-c", self.folder / "mosquitto.conf"]
        self.process = subprocess.Popen(command, stderr=subprocess.DEVNULL)
        eventually(lambda: listens(self.port))
        return self

    def stop(self):
        self.process.terminate()
        self.process.wait()

    def publish(self, messages, retain=False, prepare=lambda client: None):
        """Pairs of a topic and a payload. Returns once the broker has taken them."""
        client = paho.Client(paho.CallbackAPIVersion.VERSION2)
        client.max_inflight_messages = 1000
        prepare(client)
        client.connect("127.0.0.1", self.port)
        client.loop_start()
        for at, (topic, payload) in enumerate(messages):
            text = payload if isinstance(payload, str | bytes) else json.dumps(payload)
            sent = client.publish(topic, text, qos=1, retain=retain)
            if at % 500 == 499 or at == len(messages) - 1:
                sent.wait_for_publish(60)
        client.disconnect()
        client.loop_stop()


class KafkaMock:
    """Its topics have four partitions, and come into being when they are first written."""

    def __init__(self):
        self.producer = Producer(
            {"test.mock.num.brokers": 3, "log_level": 0, "compression.type": "zstd"}
        )
        brokers = self.producer.list_topics(timeout=30).brokers.values()
        self.brokers = ",".join(f"{broker.host}:{broker.port}" for broker in brokers)

    def produce(self, messages, topic="scores", **options):
        """Pairs of a key and a payload."""
        for key, payload in messages:
            text = payload if isinstance(payload, str | bytes | None) else json.dumps(payload)
            self.producer.produce(topic, text, key, **options)
        assert not self.producer.flush(60)


class OpcServer:
    """It has a node `ns=2;s=NAME` for each name, and a certificate `server.der`."""

    def __init__(self, folder, names, has_history=False, is_secure=True):
        logging.getLogger("asyncua").setLevel(logging.CRITICAL)
        self.url, self._loop = f"opc.tcp://127.0.0.1:{free_port()}/", asyncio.new_event_loop()
        threading.Thread(target=self._loop.run_forever, daemon=True).start()
        self._run(self._start(folder, names, has_history, is_secure))

    def _run(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result(300)

    async def _start(self, folder, names, has_history, is_secure):
        self.server = server = Server()
        await server.init()
        server.set_endpoint(self.url)
        server.set_security_policy([ua.SecurityPolicyType.NoSecurity])
        if is_secure:
            await make_certificate(folder, "server", server.get_application_uri())
            server.set_security_policy([ua.SecurityPolicyType.Basic256Sha256_SignAndEncrypt])
            await server.load_certificate(folder / "server.der")
            await server.load_private_key(folder / "server.pem")
        self.nodes = {
            name: await server.nodes.objects.add_variable_with_id(
                ua.NodeId(name, 2), ua.QualifiedName(name, 2), ua.Variant.from_python(0.0)
            )
            for name in names
        }
        await server.start()
        self._has_history = has_history

    def write(self, values):
        """Each is a node's name, a time, a value and perhaps a status."""

        async def write():
            for at, (name, time, value, *status) in enumerate(values):
                code = ua.StatusCode(*status)
                reading = ua.DataValue(
                    ua.Variant.from_python(float(value)), code, SourceTimestamp=time
                )
                await self.server.write_attribute_value(self.nodes[name].nodeid, reading)
                if at % 50 == 0:
                    await asyncio.sleep(0)
            if self._has_history:  # from the first real values on
                for node in self.nodes.values():
                    await self.server.historize_node_data_change(node, None)
                self._has_history = False
            await asyncio.sleep(0.1)

        self._run(write())

    def stop(self):
        async def stop():
            await self.server.stop()
            for task in asyncio.all_tasks() - {
                asyncio.current_task()
            }:  # of clients that were killed
                task.cancel()
            await asyncio.sleep(0.05)

        self._run(stop())
        self._loop.call_soon_threadsafe(self._loop.stop)


async def make_certificate(folder, name, uri="urn:other"):
    files, use = (folder / f"{name}.pem", folder / f"{name}.der"), [ExtendedKeyUsageOID.SERVER_AUTH]
    await setup_self_signed_certificate(*files, uri, "localhost", use, {})


class FaultyKafka(KafkaMock):
    """Reaches the mock cluster's controls, which only librdkafka's C interface has."""

    def __init__(self):
        maps = Path("/proc/self/maps").read_text()
        self._c = c = ctypes.CDLL(re.search(r"/\S*librdkafka\S*", maps)[0])
        c.rd_kafka_new.restype = c.rd_kafka_mock_cluster_new.restype = ctypes.c_void_p
        c.rd_kafka_mock_cluster_bootstraps.restype = ctypes.c_char_p
        owner = ctypes.c_void_p(c.rd_kafka_new(0, None, None, ctypes.c_size_t(0)))
        self._cluster = ctypes.c_void_p(c.rd_kafka_mock_cluster_new(owner, 1))
        self.brokers = c.rd_kafka_mock_cluster_bootstraps(self._cluster).decode()
        self.producer = Producer({"bootstrap.servers": self.brokers, "log_level": 0})

    def set_leader(self, partition, broker):
        self._c.rd_kafka_mock_partition_set_leader(self._cluster, b"scores", partition, broker)

    def refuse_group(self):
        self._c.rd_kafka_mock_push_request_errors_array(
            self._cluster,
            ctypes.c_int16(10),
            ctypes.c_size_t(999),
            (ctypes.c_int * 999)(*[30] * 999),
        )  # FindCoordinator gets GROUP_AUTHORIZATION_FAILED
