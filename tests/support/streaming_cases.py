"""What Hadoop gave for some jobs. The quick tests and the oracle's both check these values."""

import io
import tarfile
import zipfile

# Each file holds its own name.
GLOB_FILES = "a b ab c,d [x] * ^ ! - ] {y} _h .h s/a _t/a s/t/a".split()  # noqa: SIM905
GLOBS = {
    "g/[^a-z]": "! * - ] ^",
    "g/[!a-z!^]": "* - ]",
    r"g/[a\-c]": "- a",
    r"g/[\!\]]": "! ]",
    r"g/[^\!\-a-z]": "* ] ^",
    "g/{a}": "a",
    "g/{a,{b,ab},none}": "a ab b",
    "g/a{,b}": "a ab",
    "g/{a,a*}": "a ab",
    "g/{[a,b]}": "a b",
    "g/{s/a,b},g/{b,_h,.h}": "b b s/a",
    r"g/{c\,d,a}": "a c,d",
    r"g/\[x\],g/\*,g/\{y\}": "* [x] {y}",
    "g/?b/": "ab",
    "g/s**/a": "s/a",
}

# The JVM's and the tests' environments both hold OUTER="outer value" and EMPTY="".
PROPERTIES = {
    "zz.one": ("1", "1"),
    "zz.name": ("one", "one"),
    "zz.twice": ("${zz.one}$${zz.one}", "1$1"),
    "zz.nested": ("${zz.${zz.name}}", "1"),
    "zz.unknown": ("${zz.one}${none}${zz.one}", "1${none}${zz.one}"),
    "zz.self": ("${zz.one}${zz.self}", "${zz.one}${zz.self}"),
    "zz.spaced": ("${ zz.one}${}${zz.one}", "${ zz.one}${}1"),
    "zz.env": ("${env.OUTER}", "outer value"),
    "zz.defaults": ("${env.NONE-a}${env.NONE:-b}${env.EMPTY-c}${env.EMPTY:-d}", "abd"),
    "zz.unset": ("${env.NONE}", "${env.NONE}"),
    "zz.task": ("${mapred.reduce.tasks},${mapreduce.task.ismap}", "0,true"),
}
ENVIRONMENT = {"OUTER": "outer value", "EMPTY": ""}
_CMDENV = ["zzA=1 zzB=2 dropped  zzC=a=b", "zzD=${zz.env}", "zzE="]
VARIABLES_FLAGS = [
    *(word for name, (given, _) in PROPERTIES.items() for word in ("-D", f"{name}={given}")),
    *("-D", " zz.padded = 1 "),
    *(word for each in _CMDENV for word in ("-cmdenv", each)),
    *("-reducer", "NONE", "-mapper", "sh -c 'env | grep ^zz | sort'"),
]
VARIABLES = sorted(
    [f"{name.replace('.', '_')}={seen}\t" for name, (_, seen) in PROPERTIES.items()]
    + [f"zz{each}\t" for each in ("_padded= 1 ", "A=1", "B=2", "C=a=b", "D=outer", "E=")]
)

REPORTS = (
    "50%\rreporter:counter:g,cr,1\rreporter:counter:g,commas,2,,\r\n"
    "reporter:counter: g , n ,3 \nreporter:counter:g,spaced, 4\n reporter:counter:g,indented,5\n"
    "reporter:counter:g,minus,-6\nreporter:counter:g,huge,9999999999999999999\n"
    "reporter:counter:g,1.5\nreporter:status:busy\nreporter:counter:g,unended,+7"
)
COUNTERS = {"g,cr": 1, "g,commas": 2, "g , n ": 3, "g,minus": -6, "g,unended": 7}


def write_programs():
    """Scripts that nothing marks as executable, and the flags of a job that runs them."""
    script = b"#!/bin/sh\necho $0\n"
    for name in ("a.zip", "B.ZIP", "c.jar"):
        with zipfile.ZipFile(name, "w") as archive:
            archive.writestr("bin/tool", script)
    with tarfile.open("d.tar.gz", "w:gz") as archive:
        member = tarfile.TarInfo("bin/tool")
        member.size = len(script)
        archive.addfile(member, io.BytesIO(script))
    tools = [f"{name}/bin/tool" for name in "abcd"]
    flags = "-archives a.zip#a,B.ZIP#b,c.jar#c,d.tar.gz#d -reducer NONE"
    return f"{flags} -mapper \"sh -c '{' && '.join(tools)}'\"", [f"{tool}\t" for tool in tools]
