"""Rings between processes keep every byte in order, and lose no wake-up."""

import asyncio
import mmap
import random
import subprocess
import sys
from pathlib import Path

import pytest
from support.run_python import python

from flowmr.channels.mesh import Mesh, MeshHandles
from flowmr.kernels._native import Doorbell, Ring

ROOT = Path(__file__).parents[2]

# The other process sends back each message, reversed, until its standard input closes.
ECHO = """
import asyncio, sys
from flowmr.channels.mesh import Mesh, MeshHandles

async def echo():
    mesh, closed = Mesh(eval(sys.argv[1]), 1), asyncio.Event()
    mesh.attach(lambda peer, message: mesh.send(peer, bytes(message[::-1])))
    asyncio.get_running_loop().add_reader(0, closed.set)
    await closed.wait()

asyncio.run(echo())
"""


def test_a_ring_is_a_bounded_queue_of_bytes():
    ring, rng, model = Ring(mmap.mmap(-1, 256 + 61)), random.Random(1), bytearray()
    for _ in range(5000):
        data = rng.randbytes(rng.randrange(90))
        written = ring.write(data)
        assert written == min(len(data), 61 - len(model))
        model += data[:written]
        room = bytearray(rng.randrange(90))
        read, _ = ring.read_into(room)
        assert room[:read] == model[: len(room)]
        del model[:read]


def test_a_writer_is_woken_once_and_only_if_it_lacked_room():
    ring = Ring(mmap.mmap(-1, 256 + 4))
    assert ring.write(b"ab") == 2
    assert ring.read_into(bytearray(1)) == (1, False)
    assert ring.write(b"cdef") == 3
    assert [ring.read_into(bytearray(2)) for _ in "12"] == [(2, True), (2, False)]


def test_a_ring_whose_reader_keeps_up_touches_only_its_start():
    memory = mmap.mmap(-1, 256 + 1000)
    ring = Ring(memory)
    for _ in range(50):
        ring.write(b"x" * 30)
        ring.read_into(bytearray(30))
    assert memory[256:] == b"x" * 30 + bytes(970)


def test_a_doorbell_wakes_once_and_names_just_the_peers_that_rang():
    bell = Doorbell(mmap.mmap(-1, 8 + 16))
    assert [bell.ring(peer) for peer in (127, 3, 64, 3)] == [True, False, False, False]
    assert [bell.answer(), bell.answer()] == [[3, 64, 127], []]
    assert bell.ring(0)
    with pytest.raises(IndexError):
        bell.ring(128)


@pytest.mark.parametrize("ahead", [1, 64], ids=["each side sleeps in turn", "both sides busy"])
async def test_two_processes_keep_order_and_content_across_many_wrap_arounds(ahead):
    handles, rng = MeshHandles.create(2, ring_bytes=1), random.Random(ahead)
    ring = handles.ring_bytes
    sizes = [0, 1, 7, 8, 9, 100, ring // 3, *range(ring - 266, ring - 254), ring, 10 * ring + 1]
    messages = [rng.randbytes(rng.choice(sizes)) for _ in range(1500)]
    assert sum(map(len, messages)) > 1000 * ring
    mesh, replies = Mesh(handles, 0), asyncio.Queue()
    command = [sys.executable, "-c", ECHO, repr(handles)]
    shared = handles.descriptors()
    with subprocess.Popen(command, cwd=ROOT, stdin=subprocess.PIPE, pass_fds=shared):
        mesh.attach(lambda *reply: replies.put_nowait(reply))
        for message in messages[:ahead]:
            mesh.send(1, message)
        for n, message in enumerate(messages):
            assert await replies.get() == (1, message[::-1])
            if n + ahead < len(messages):
                mesh.send(1, messages[n + ahead][:5], messages[n + ahead][5:])
        mesh.detach()
    handles.close()
    assert replies.empty()


@pytest.mark.services
def test_sixty_four_workers_start_with_the_usual_limit_on_descriptors():
    source = """
import os, flowmr as fm
fm.configure(parallelism=64)
groups = fm.from_iterable(range(64_000)).key_by(lambda n: n % 6400).count_by_key()
sizes, workers = zip(*groups.map(lambda pair: (pair[1], os.getpid())))
print(sum(sizes), len(set(workers)))
"""
    assert python("-c", source, limit="-n 1024") == "64000 64"
