"""Prints the files of flowmr that a small job loads."""

import json
import sys

import flowmr as fm

with fm.options(engine="inline", checkpoint="progress"):
    fm.from_iterable("abc").frequencies().sort_by().write_jsonl("out.jsonl")
modules = [module for name, module in sys.modules.items() if name.split(".")[0] == "flowmr"]
print(json.dumps([module.__file__ for module in modules]))
