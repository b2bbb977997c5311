import argparse
import threading
from dataclasses import dataclass


class Config:
    debug = False


@dataclass
class Rule:
    limit: int


THRESHOLD = 10
SETTINGS = {"k": 0}
OPTIONS = argparse.Namespace(limit=1, lock=threading.Lock())
DEFAULT = Rule(1)
RULES = {"default": DEFAULT}
STOPWORDS = {"a"}
UNIT = "m"
LATE = 0
