"""Prints each public name, with its parameters if it has any, and each command's flags."""

import inspect
import json
import re
import subprocess
import sys

import flowmr as fm

COMMANDS = ["", "run", "explain", "tune", "sql", "streaming"]
PROTOCOLS = {"__iter__", "__aiter__", "__class_getitem__"}


def parameters_of(function):
    return [
        {
            "name": each.name,
            "kind": each.kind.name,
            "default": None if each.default is each.empty else repr(each.default),
        }
        for each in inspect.signature(function).parameters.values()
    ]


def describe(value):
    if not (inspect.isfunction(value) or inspect.ismethod(value)):
        return {"parameters": [], "async": False}
    return {"parameters": parameters_of(value), "async": inspect.iscoroutinefunction(value)}


def members(prefix, owner, names=None):
    names = names or [name for name in dir(owner) if name[0] != "_" or name in PROTOCOLS]
    return {f"{prefix}.{name}": describe(getattr(owner, name)) for name in names}


def public_names():
    flow = fm.from_iterable([1])
    with fm.options(engine="inline"):
        flow.count()
    names = members("fm", fm, fm.__all__)
    names |= members("Flow", flow) | members("Flow.aio", flow.aio) | members("Job", fm.Job)
    names |= members("Inbox", fm.Inbox, ["__aiter__", "batches"])
    names |= members("Outbox", fm.Outbox, ["send", "send_all"])
    names |= members("resource()", fm.resource(list), ["get", "aget"])
    names |= members("Window", fm.Window(0, 1)) | members("Stats", fm.last_run())
    names |= members("Stats.stages[0]", fm.last_run().stages[0])
    for name in fm.__all__:
        if name.endswith("Error"):
            error = getattr(fm, name)
            names |= members(name, error("message"))
            names[f"{name}()"] = describe(error.__init__)
            names |= {f"{name} is a {base.__name__}": describe(base) for base in error.__mro__}
    return names


def flags_of(command):
    arguments = [sys.executable, "-m", "flowmr", *command.split(), "--help"]
    text = subprocess.run(arguments, capture_output=True, text=True, check=True).stdout
    entries = re.findall(r"(?m)^  (-\S.*?)(?:  |$)", text)
    return sorted({flag for each in entries for flag in re.findall(r"(?:^|, )(-[\w-]+)", each)})


print(json.dumps({"names": public_names(), "flags": {each: flags_of(each) for each in COMMANDS}}))
