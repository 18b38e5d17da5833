#!/usr/bin/env python3
"""client.py: plays a careless client, or an engine of another release, for status.test."""
import os
import socket
import sys
import time


def socket_of(pid: str) -> str:
    with open("/proc/net/unix", encoding="ascii", errors="replace") as sockets:
        names = [line.split()[-1] for line in sockets if f"@ripstop-status/{pid}/" in line]
    return "\0" + names[0][1:]


def call(name: str, request: bytes) -> socket.socket:
    connection = socket.socket(socket.AF_UNIX)
    connection.connect(name)
    try:
        connection.sendall(request)
    except (BrokenPipeError, ConnectionResetError):
        pass
    return connection


def ask(pid: str, request: str) -> None:
    """Prints whatever comes back."""
    with call(socket_of(pid), os.fsencode(request)).makefile("rb") as answer:
        try:
            sys.stdout.buffer.write(answer.read())
        except ConnectionResetError:
            pass


def loiter(pid: str) -> None:
    """Holds connections that say nothing, half a request, or one whose answer they never read."""
    name = socket_of(pid)
    held = [call(name, request) for request in [b"", b"1 sta", b"1 pending\n"] * 30]
    print(len(held), flush=True)
    time.sleep(300)


def crowd(pid: str) -> None:
    """Fills the backlog with drains that were given up."""
    name = socket_of(pid)
    while True:
        with socket.socket(socket.AF_UNIX) as connection:
            connection.setblocking(False)
            if connection.connect_ex(name):
                return
            connection.send(b"1 drain lo\n")


def serve(answers: list[str]) -> None:
    """Gives callers these answers in turn, and then the last. An empty one is a silence."""
    listener = socket.socket(socket.AF_UNIX)
    listener.bind(f"\0ripstop-status/{os.getpid()}/0")
    listener.listen()
    print("ready", flush=True)
    while True:
        with listener.accept()[0] as connection:
            if connection.recv(128):
                answer = answers.pop(0) if answers[1:] else answers[0]
                connection.sendall(os.fsencode(answer))
                if not answer:
                    connection.recv(1)


if __name__ == "__main__":
    if sys.argv[1] == "ask":
        ask(sys.argv[2], sys.argv[3])
    elif sys.argv[1] == "loiter":
        loiter(sys.argv[2])
    elif sys.argv[1] == "crowd":
        crowd(sys.argv[2])
    else:
        serve(sys.argv[2:])
