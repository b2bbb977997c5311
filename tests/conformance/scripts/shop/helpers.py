import contextlib
import functools
import random
import time

from shop import config
from shop.config import SETTINGS

RATE, RNG = 1, None
HANDLERS = {"double": lambda n: 2 * n * RATE}


def init(rate):
    global RATE, RNG
    RATE, RNG = rate, random.Random(rate)


def register(function):
    HANDLERS[function.__name__] = function
    return function


def scale(n):
    return n * RATE


def look_up(key, table=SETTINGS):
    return table[key], SETTINGS[key], table is config.SETTINGS


def fetch(n):
    return "real"


def describe(n):
    return fetch(n), time.process_time() == -1


@contextlib.contextmanager
def unit():
    yield config.UNIT


@functools.cache
def read_limit():
    return config.THRESHOLD, time.time()


@functools.singledispatch
def show(value):
    return "anything"


class Item:
    def price(self):
        return RATE

    def __str__(self):
        return config.UNIT
