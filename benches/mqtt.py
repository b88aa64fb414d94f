"""An MQTT publisher that costs little CPU: one fix per message, at QoS 1."""

import selectors
import socket
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import accumulate

from server import PATIENCE_SECONDS

CONNECT, PUBLISH, PUBACK = 0x10, 0x32, 0x40
ACCEPTED = b"\x20\x02\x00\x00"
PUBACK_BYTES = 4
PACKET_IDS = 65_535


def packet(kind: int, body: bytes) -> bytes:
    header, length = bytearray([kind]), len(body)
    while length > 127:
        length, low = divmod(length, 128)
        header.append(128 + low)
    return bytes([*header, length]) + body


def text(value: bytes) -> bytes:
    return len(value).to_bytes(2) + value


class Script:
    """One connection's messages, encoded before the clock starts, and the answers that they are due."""

    def __init__(self, fixes: list[bytes]) -> None:
        ids = [(1 + index % PACKET_IDS).to_bytes(2) for index in range(len(fixes))]
        packets = [packet(PUBLISH, text(b"gps") + id_ + fix) for id_, fix in zip(ids, fixes, strict=True)]
        self.packets = memoryview(b"".join(packets))
        self.offsets = [0, *accumulate(map(len, packets))]
        self.answers = b"".join(packet(PUBACK, id_) for id_ in ids)


def deal(fixes: list[bytes], connections: int) -> list[Script]:
    return [Script(fixes[first::connections]) for first in range(connections)]


@dataclass
class Device:
    """How far a connection is through its script, in bytes."""

    connection: socket.socket
    script: Script
    sent: int = 0
    answered: int = 0

    def send(self, window: int) -> bool:
        """Sends what the window allows, and returns whether the socket took all of that."""
        offsets = self.script.offsets
        limit = offsets[min(self.answered // PUBACK_BYTES + window, len(offsets) - 1)]
        if self.sent < limit:
            try:
                self.sent += self.connection.send(self.script.packets[self.sent : limit])
            except BlockingIOError:
                pass
        return self.sent == limit

    def receive(self) -> None:
        answers = self.connection.recv(1 << 16)
        if not answers or not self.script.answers.startswith(answers, self.answered):
            raise SystemExit(f"a connection got {answers[:16]!r} in place of its next PUBACK")
        self.answered += len(answers)


@contextmanager
def connected(port: int, count: int) -> Iterator[list[socket.socket]]:
    """Opens clean MQTT 3.1.1 sessions."""
    with ExitStack() as stack:
        connections = []
        for number in range(count):
            connection = stack.enter_context(socket.create_connection(("127.0.0.1", port), PATIENCE_SECONDS))
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            version, clean, keep_alive = b"\x04", b"\x02", (3600).to_bytes(2)
            connection.sendall(packet(CONNECT, text(b"MQTT") + version + clean + keep_alive + text(b"d%d" % number)))
            with connection.makefile("rb") as answers:
                if (answer := answers.read(len(ACCEPTED))) != ACCEPTED:
                    raise SystemExit(f"connection {number} was answered {answer!r}")
            connection.setblocking(False)
            connections.append(connection)
        yield connections


def publish(connections: list[socket.socket], scripts: list[Script], window: int) -> float:
    """Returns the seconds from the first PUBLISH to the last PUBACK."""
    read, write = selectors.EVENT_READ, selectors.EVENT_WRITE
    with selectors.DefaultSelector() as selector:
        for connection, script in zip(connections, scripts, strict=True):
            selector.register(connection, read | write, Device(connection, script))
        began = time.perf_counter()
        while selector.get_map():
            if not (ready := selector.select(PATIENCE_SECONDS)):
                raise SystemExit(f"{len(selector.get_map())} connections were left unanswered")
            for key, events in ready:
                device = key.data
                if events & read:
                    device.receive()
                if device.answered == len(device.script.answers):
                    selector.unregister(device.connection)
                else:
                    selector.modify(device.connection, read if device.send(window) else read | write, device)
        return time.perf_counter() - began
