"""service.py MODE: prints "ready" once its threads are under way, and ends with its input."""
import concurrent.futures
import contextlib
import faulthandler
import json
import os
import queue
import sys
import threading
import time

parked = threading.Semaphore(0)


def start(function, *arguments):
    threading.Thread(target=function, args=arguments, daemon=True).start()


def park():
    parked.release(); time.sleep(1000)  # One line, so that the stack is the same from the moment it is announced.


def descend(depth):
    return descend(depth - 1) if depth else park()


def pages():
    for number in range(3):
        yield number
        if number == 1:
            park()


class Report:
    def __init__(self):
        with contextlib.suppress(KeyError):
            self.rows = sorted(
                [2, 1],
                key=lambda row: sum(page for page in pages()),
            )


async def fetch():
    try:
        raise KeyError
    except KeyError:
        Report()


def parked_threads():
    scope = {"park": park}
    exec(compile("def long():\n" + "  park.count = 1\n\n" * 400 + "  park()", "generated.py", "exec"), scope)
    for function in (lambda: descend(40), Report, lambda: fetch().send(None), scope["long"]):
        start(function)
        parked.acquire()
    time.sleep(0.1)
    faulthandler.dump_traceback(sys.stdout)


def größe():
    计算()


def 计算():
    𠮷()


def 𠮷():
    park()


def foreign_names():
    start(größe)
    parked.acquire()


def encode_orders():
    while True:
        json.loads(json.dumps([{"id": number, "total": str(number * 1.5)} for number in range(200)]))


def score_documents():
    while True:
        total = 0
        for number in range(20000):
            total += number * number


def answer_pings():
    while True:
        time.sleep(0.001)


def starved_of_the_gil():
    for function in (score_documents, answer_pings, answer_pings, answer_pings):
        start(function)


def refresh(lock):
    while True:
        with lock:
            time.sleep(0.03)
        time.sleep(0.002)


def look_up(lock):
    while True:
        with lock:
            pass
        time.sleep(0.001)


def contended():
    lock = threading.Lock()
    for function in (refresh, look_up, look_up, look_up):
        start(function, lock)


def transfer(first, second, both):
    with first:
        both.wait()
        second.acquire()


def reconcile(first, second, both):
    with second:
        both.wait()
        first.acquire()


def crossed(kind):
    both = threading.Barrier(3)
    locks = kind(), kind()
    start(transfer, *locks, both)
    start(reconcile, *locks, both)
    both.wait()


def tick(jobs, pool):
    while True:
        jobs.put(1)
        pool.submit(int).result()
        time.sleep(0.05)


def take(jobs):
    while jobs.get():
        pass


def idle():
    jobs = queue.Queue()
    start(tick, jobs, concurrent.futures.ThreadPoolExecutor(3))
    start(take, jobs)
    start(take, queue.Queue())
    start(take, queue.SimpleQueue())
    start(threading.Event().wait)
    start(threading.Semaphore(0).acquire)
    start(threading.main_thread().join)


def remember_visits():
    visits = []
    while True:
        for number in range(400):
            visits.append((len(visits), str(number), float(number)))
        time.sleep(0.005)


{
    "parked": parked_threads,
    "names": foreign_names,
    "busy": lambda: start(encode_orders),
    "gil": starved_of_the_gil,
    "contended": contended,
    "locks": lambda: crossed(threading.Lock),
    "rlocks": lambda: crossed(threading.RLock),
    "idle": idle,
    "growing": lambda: start(remember_visits),
}[sys.argv[1]]()
print("ready", flush=True)
sys.stdin.read()
os._exit(0)
