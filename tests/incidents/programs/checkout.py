"""checkout.py healthy|gil|long-hold|lock-order|slow-search SOCKET: a server with a thread for each connection."""
import socketserver
import sys
import threading
import time

mode = sys.argv[1]
prices = threading.Lock()
orders, ledger = threading.RLock(), threading.RLock()
customers = [{"name": f"customer {number}"} for number in range(20_000)]


def find_customer(name: str) -> dict[str, str]:
    for customer in customers:
        if customer["name"] == name:
            return customer
    raise KeyError(name)


def rebuild_index() -> None:
    while True:
        index: dict[int, int] = {}
        for number in range(50_000):
            index[number % 100] = number


def reload_prices() -> None:
    while True:
        with prices:
            time.sleep(0.04 if mode == "long-hold" else 0)
        time.sleep(0.01)


def charge() -> None:
    with orders:
        time.sleep(0.2)
        ledger.acquire()


def refund() -> None:
    with ledger:
        time.sleep(0.2)
        orders.acquire()


class Checkout(socketserver.BaseRequestHandler):
    def handle(self) -> None:
        while self.request.recv(1024):
            with prices:
                find_customer("customer 19999" if mode == "slow-search" else "customer 3")
            self.request.sendall(b"done\n")


server = socketserver.ThreadingUnixStreamServer(sys.argv[2], Checkout)
for job in {"gil": [rebuild_index], "lock-order": [charge, refund], "slow-search": []}.get(mode, [reload_prices]):
    threading.Thread(target=job, daemon=True).start()
print("ready", flush=True)
server.serve_forever()
