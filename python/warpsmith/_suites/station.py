"""One device's judge, as a process that stays warm. src/backends/station.cpp is the other end."""

import json
import re
import socket
import subprocess
from typing import Any

from warpsmith import _installation
from warpsmith._judge import ProblemError
from warpsmith._suites.machine import Device, MachineError, server
from warpsmith._suites.settings import Record
from warpsmith._suites.turns import Turns


class NoRoom(ProblemError):
    """The checker ran out of memory."""


def command(role: str) -> list[str]:
    return server(role, str(_installation.prefix() / "lib/libwarpsmith_judge.so"))


class Station:
    """It ends with this process, and so do its checker and its worker."""

    def __init__(self, device: Device, turns: Turns) -> None:
        self.device = device
        self.turns = turns
        words = command("station")
        self._socket, theirs = socket.socketpair()
        with theirs:
            self._process = subprocess.Popen(
                words,
                stdin=theirs.fileno(),
                stdout=2,
                env=device.environment(),
                start_new_session=True,
            )
        self._replies = self._socket.makefile("rb")
        self._is_up = False

    def request(self, verb: str, **fields: Any) -> Record:
        line = json.dumps({"do": verb, "id": 0, "space": int(self.device.is_gpu), **fields})
        try:
            if not self._is_up:  # Its imports take seconds, for which nobody else should wait.
                self._socket.sendall(b'{"do": "end", "id": 0, "space": 0}\n')
                self._is_up = bool(self._replies.readline())
            with self.turns.alone(fields.get("timed", False)), self.turns.beside_others():
                if self.turns.are_over:
                    raise ConnectionAbortedError
                self._socket.sendall(line.encode() + b"\n")
                reply = dict(json.loads(self._replies.readline()))
        except (OSError, ValueError):
            self.turns.are_over = True
            raise MachineError("the judge's process ended early") from None
        if "error" in reply:
            raise ProblemError(re.sub(r"^(case \w+: )+", "", reply["error"]))
        if reply["verdict"] != "pass":
            raise NoRoom(reply["detail"])
        return reply

    def ask(self, verb: str, **question: Any) -> Any:
        """Of the problem, in the checker."""
        fields = question if "file" in question else {"text": json.dumps(question)}
        answer = self.request("ask", question={"do": verb, **fields})["answer"]
        if "out of memory" in answer:
            raise NoRoom("PyTorch has no room for the reference")
        if "error" in answer:
            raise ProblemError(answer["error"])
        return json.loads(answer["result"])

    def close(self) -> None:
        """From any thread. A request that is under way fails, as do all later ones on its turns."""
        self.turns.are_over = True
        if self._socket.fileno() >= 0:
            self._socket.shutdown(socket.SHUT_RDWR)
            self._socket.close()
        try:
            self._process.wait(10)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()
