"""Runs a one-node Apache Kafka on loopback, from Maven's jars. `./run kafka` runs this module."""

import argparse
import base64
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import uuid
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path

from tests.support.processes import wait_for

VERSION = "4.1.0"
PASSWORD = "a-password-for-tests"

_POM = f"""<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>local</groupId><artifactId>broker</artifactId><version>1</version>
  <dependencies>
    <dependency>
      <groupId>org.apache.kafka</groupId><artifactId>kafka_2.13</artifactId>
      <version>{VERSION}</version>
    </dependency>
    <dependency>
      <groupId>org.slf4j</groupId><artifactId>slf4j-simple</artifactId><version>1.7.36</version>
    </dependency>
  </dependencies>
</project>
"""
_COPY = "org.apache.maven.plugins:maven-dependency-plugin:3.6.1:copy-dependencies"
_SMALL_JVM = ["-Xmx512m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData"]
# Verifying Kafka's thousands of classes slows every start. Java that has lost the flag ignores it.
_SMALL_JVM += ["-XX:+IgnoreUnrecognizedVMOptions", "-XX:+UnlockDiagnosticVMOptions"]
_SMALL_JVM += ["-XX:-BytecodeVerificationRemote"]


class NoKafkaError(Exception):
    """Java or Maven can't supply Apache Kafka here."""


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def jars():
    """The folder of Kafka's jars, which are downloaded once."""
    cache = user_cache_path("agent-sidecar", ensure_exists=True) / f"kafka-{VERSION}"
    if not shutil.which("java"):
        raise NoKafkaError("Java 17 or later isn't installed")
    with FileLock(f"{cache}.lock"):
        if not (cache / "jars").is_dir():
            _download(cache)
    return cache / "jars"


def _download(cache):
    if not (maven := shutil.which("mvn")):
        raise NoKafkaError("Maven isn't installed")
    print(f"Downloading Apache Kafka {VERSION} into {cache} (once)...", file=sys.stderr)
    cache.mkdir(exist_ok=True)
    (cache / "pom.xml").write_text(_POM)
    _run([maven, "--batch-mode", "--quiet", _COPY, "-DoutputDirectory=partial"], cwd=cache)
    (cache / "partial").rename(cache / "jars")


def _run(command, **options):
    try:
        done = subprocess.run(command, capture_output=True, text=True, timeout=150, **options)
    except subprocess.TimeoutExpired:
        raise NoKafkaError(f"{Path(command[0]).name} took too long") from None
    if done.returncode:
        output = (done.stdout + done.stderr).strip()[:400]
        # Any other failure of Java's is a fault of ours, which the mock must not hide.
        is_ours = command[0] == "java" and "UnsupportedClassVersion" not in output
        raise (RuntimeError if is_ours else NoKafkaError)(f"{command[0]} failed: {output}")


class ApacheKafka:
    """Given certificates, it also listens at `secure_address`, with TLS and SASL."""

    name = f"Apache Kafka {VERSION}"

    def __init__(self, folder, port=None, certificates=None):
        self.port = port or free_port()
        self.address = f"127.0.0.1:{self.port}"
        self.secure_address = f"127.0.0.1:{free_port()}"
        self.process = None
        self._log = folder / "kafka.log"
        self._properties = folder / "server.properties"
        level = "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn"
        self._java = ["java", *_SMALL_JVM, level, "-cp", str(jars() / "*")]
        folder.mkdir(parents=True, exist_ok=True)
        settings = self._settings(folder, certificates)
        self._properties.write_text("".join(f"{k}={v}\n" for k, v in settings.items()))
        if not (folder / "data" / "meta.properties").exists():
            cluster = base64.urlsafe_b64encode(uuid.uuid4().bytes).decode().rstrip("=")
            user = f"SCRAM-SHA-512=[name=sidecar,password={PASSWORD}]"
            flags = [f"--cluster-id={cluster}", f"--config={self._properties}"]
            flags += ["--add-scram", user] if certificates else []
            _run([*self._java, "kafka.tools.StorageTool", "format", *flags])

    def _settings(self, folder, certificates):
        controller = f"127.0.0.1:{free_port()}"
        listeners, security = f"PLAINTEXT://{self.address}", {}
        if certificates:
            listeners += f",SASL_SSL://{self.secure_address}"
            module = "org.apache.kafka.common.security"
            security = {
                "ssl.keystore.type": "PEM",
                "ssl.keystore.location": certificates.server,
                "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-512",
                "listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config": (
                    f"{module}.scram.ScramLoginModule required;"
                ),
                "listener.name.sasl_ssl.plain.sasl.jaas.config": (
                    f'{module}.plain.PlainLoginModule required user_sidecar="{PASSWORD}";'
                ),
            }
        return security | {
            "process.roles": "broker,controller",
            "node.id": 1,
            "controller.quorum.voters": f"1@{controller}",
            "controller.listener.names": "CONTROLLER",
            "listener.security.protocol.map": (
                "PLAINTEXT:PLAINTEXT,SASL_SSL:SASL_SSL,CONTROLLER:PLAINTEXT"
            ),
            "listeners": f"{listeners},CONTROLLER://{controller}",
            "advertised.listeners": listeners,
            "log.dirs": (folder / "data").as_posix(),
            "offsets.topic.replication.factor": 1,
            "offsets.topic.num.partitions": 1,
            "group.initial.rebalance.delay.ms": 0,
            "group.min.session.timeout.ms": 1000,
            # After a kill, the broker waits for its own earlier session to lapse.
            "broker.heartbeat.interval.ms": 500,
            "broker.session.timeout.ms": 4000,
            "log.cleaner.dedupe.buffer.size": 4 << 20,
            "num.io.threads": 2,
            "num.network.threads": 2,
        }

    def start(self, wait=True):
        with self._log.open("a") as log:
            command = [*self._java, "kafka.Kafka", str(self._properties)]
            self.process = subprocess.Popen(command, stdout=log, stderr=log)
        if wait:
            wait_for(self._is_listening, 120)

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()

    def _is_listening(self):
        if self.process.poll() is not None:
            raise NoKafkaError(f"the broker ended: {self._log.read_text()[-600:]}")
        with suppress(OSError), socket.create_connection(("127.0.0.1", self.port), 1):
            return True
        return False


class MockKafka:
    """librdkafka's mock cluster. It has no topic settings or security, and can't be killed."""

    name = "librdkafka's mock cluster"

    def __init__(self, why):
        from confluent_kafka import Producer

        self.why = why
        self._owner = Producer({"test.mock.num.brokers": 1, "log_level": 0})
        [broker] = self._owner.list_topics(timeout=30).brokers.values()
        self.address = f"{broker.host}:{broker.port}"

    def kill(self):
        self._owner = None


@contextmanager
def running_kafka(folder, certificates=None):
    """Apache Kafka, or the mock where that can't be had or SIDECAR_TEST_KAFKA is `mock`."""
    try:
        if os.environ.get("SIDECAR_TEST_KAFKA") == "mock":
            raise NoKafkaError("SIDECAR_TEST_KAFKA asks for it")
        broker = ApacheKafka(folder, certificates=certificates)
    except NoKafkaError as error:
        broker = MockKafka(str(error))
    try:
        if isinstance(broker, ApacheKafka):
            broker.start()
        yield broker
    finally:
        broker.kill()


def main():
    parser = argparse.ArgumentParser("./run kafka", description="Run Apache Kafka on loopback.")
    parser.add_argument("--port", type=int, default=9092, help="default: 9092")
    parser.add_argument(
        "--dir", type=Path, help="keep the data here; default: delete it at the end"
    )
    arguments = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with socket.create_server(("127.0.0.1", arguments.port)) as probe:
            port = probe.getsockname()[1]
    except (OSError, OverflowError) as error:
        parser.error(f"can't listen on port {arguments.port}: {error}")
    with tempfile.TemporaryDirectory(prefix="sidecar-kafka-") as temporary:
        broker = ApacheKafka((arguments.dir or Path(temporary)).resolve(), port)
        try:
            broker.start()
            print(f"{broker.name} is ready. Ctrl-C stops it.", file=sys.stderr)
            print(f"export SIDECAR_KAFKA_BROKERS={broker.address}", flush=True)
            sys.exit(broker.process.wait())
        except KeyboardInterrupt:
            broker.process.terminate()
            with suppress(subprocess.TimeoutExpired):
                broker.process.wait(20)
        finally:
            broker.kill()


if __name__ == "__main__":
    try:
        main()
    except NoKafkaError as error:
        sys.exit(f"error: {error}")
