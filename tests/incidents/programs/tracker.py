"""tracker.py hoard|cycles SOCKET: a Python server for one connection."""
import socket
import sys

history = []


def hoard(number):
    """Keeps small objects for ever. They come from the interpreter's own pools."""
    history.append(tuple(f"visit {number} to page {page}" for page in range(50)))


def cycles(number):
    """Leaves a cycle with a large buffer, which only the collector frees, hundreds at a time."""
    upload = [bytes([number % 255 + 1]) * 140_000]
    upload.append(upload)


def main():
    handle = {"hoard": hoard, "cycles": cycles}[sys.argv[1]]
    listener = socket.socket(socket.AF_UNIX)
    listener.bind(sys.argv[2])
    listener.listen()
    print("ready", flush=True)
    connection, _ = listener.accept()
    number = 0
    while connection.recv(1024):
        number += 1
        handle(number)
        connection.sendall(b"done\n")


main()
