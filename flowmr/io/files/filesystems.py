"""URLs, and the fsspec file systems that serve them."""

import inspect
import os
import re
from contextlib import AbstractContextManager
from functools import cache
from typing import Any

from flowmr.errors import ConfigError, InputError, translate_errors
from flowmr.extras import require
from flowmr.io.files.storage_options import StorageOptions

# fsspec would cut a name short at these, so it is shown code points that no text should hold.
_MASKS = {"::": "\ufdd0", "?": "\ufdd1", "#": "\ufdd2"}
# These keep a name whole, and may find a version or a signature after its "?".
_WITH_QUERIES = {"http", "https", "s3", "s3a", "gs", "gcs", "abfs", "az"}
# By the end of a tar file's name, the compressions that fsspec does not infer.
_TAR_CODECS = {".tgz": "gzip", ".tbz": "bz2", "tbz2": "bz2", ".txz": "xz", "tzst": "zstd"}
# A query parameter that signs a URL, as in `?sig=`, `&X-Amz-Signature=` or `&access_token=`.
# A `key` or a `code` is a secret only if it is long: `?sort_key=name` tells one file from another.
_SECRET_PARAMETER = (
    r"(?i)([?&](?:[\w.-]*(?:signature|token|secret|passw(?:or)?d|credential|api.?key|accesskeyid)"
    r"|(?:[\w.-]*[_-])?(?:sig|auth|jwt|hmac|pwd|delegation|(?:key|code)(?==[^&#\s'\"]{16})))=)"
    r"[^&#\s'\"]+"
)


def is_url(path: str) -> bool:
    return "://" in path and bool(re.match(r"(?:[a-zA-Z][\w+.-]*::)*[a-zA-Z][\w+.-]+://", path))


def split_url(url: str) -> tuple[str, str, str, str]:
    """Four parts, around the link that has the path: the links before, its scheme, what follows
    its "://", and the links after. Only a scheme that wraps another has any links after it.
    """
    start, _, rest = url.partition("://")
    scheme = start.rpartition("::")[2]
    end = len(rest)
    if "::" in rest and {"fo", "target_protocol"} & _list_parameters(scheme):
        # A member of an archive may have "::" in its name too.
        protocols = "|".join(require("fsspec", "remote").available_protocols())
        link = re.search(rf"::(?:[\w+.-]+://|(?:{protocols})::)", rest)
        end = link.start() if link else rest.rindex("::")
    return start.removesuffix(scheme), scheme, rest[:end], rest[end:]


def find_local_path(url: str) -> str | None:
    """The path on this machine that a URL's last link names, if it names one."""
    path = re.sub(r"^(?:file|local)://", "", url.rpartition("::")[2])
    return None if is_url(path) else os.path.expanduser(path)


def find_filesystem(url: str, options: StorageOptions | None = None) -> tuple[Any, str]:
    """The fsspec file system that serves `url`, and the path within it."""
    fsspec = require("fsspec", "remote")
    try:
        before, scheme, rest, after = split_url(url)
        masked = rest.replace("::", _MASKS["::"])
        if scheme not in _WITH_QUERIES:
            masked = re.sub(r"#|\?(?!replication=)", lambda match: _MASKS[match[0]], masked)
        chain = f"{before}{scheme}://{masked}{after}"
        settings = _add_web_options(chain, _route_options(chain, options))
        if scheme == "tar" and (codec := _TAR_CODECS.get(after.partition("?")[0][-4:].lower())):
            settings["tar"] = {"compression": codec} | settings.get("tar", {})
        system, path = fsspec.core.url_to_fs(chain, **settings)
    except (ImportError, ValueError, TypeError) as error:
        raise ConfigError(f"{hide_credentials(url)} cannot be reached: {error}") from error
    if type(system).__module__ == "hdfs_native.fsspec":
        # hdfs-native parses every path as a URL, and would open "/a" for "/a#1" or "/a;1".
        strip = type(system)._strip_protocol
        system._strip_protocol = lambda each: each if each.startswith("/") else strip(each)
        _keep_alive(system)
    for text, mask in _MASKS.items():
        path = path.replace(mask, text)
    return system, path


def translate_read_errors(name: str) -> AbstractContextManager[None]:
    return translate_errors(
        lambda cause: InputError(f"this cannot be read: {hide_credentials(cause)}", name)
    )


def hide_password(url: str) -> str:
    return re.sub(r"(://[^/:@]*):[^/@]*@", r"\1@", url) if "://" in url else url


def hide_credentials(text: str) -> str:
    """As `hide_password`, which a job's digest freezes, and without any URL's signature too."""
    if "://" not in text:
        return text
    return re.sub(_SECRET_PARAMETER, r"\1***", hide_password(text))


@cache
def _keep_alive(system: Any) -> None:
    """The cache holds it. fsspec drops its own file systems in a forked child, where hdfs-native
    would wait for ever for its threads to end, and so hang `multiprocessing` or the start of Ray.
    """


def _route_options(url: str, options: StorageOptions | None) -> dict[str, Any]:
    """In a chain, an option that is not under a scheme's name goes to the link that takes it.

    fsspec gives them all to the first link. An archive would ignore the credentials and the
    endpoint, and its store would use its defaults.
    """
    given = options.to_dict() if options else {}
    schemes = [link.partition("://")[0] for link in url.split("::")]
    if len(schemes) == 1 or not given or "://" not in url.rpartition("::")[2]:
        return given
    routed = {name: given.pop(name) for name in schemes if name in given}
    for name, value in given.items():
        takers = (scheme for scheme in schemes if name in _list_parameters(scheme))
        routed.setdefault(next(takers, schemes[-1]), {}).setdefault(name, value)
    return routed


def _add_web_options(url: str, routed: dict[str, Any]) -> dict[str, Any]:
    scheme = url.rpartition("::")[2].partition("://")[0]
    if scheme not in ("http", "https"):
        return routed
    _list_parameters(scheme)  # fsspec says what to install, if aiohttp is missing.
    from flowmr.io.files.opening.web_quoting import keep_quoting

    own = routed.pop(scheme, {})
    return routed | {scheme: keep_quoting(own)} if "::" in url else keep_quoting(own | routed)


@cache
def _list_parameters(scheme: str) -> set[str]:
    """The names of the arguments of a scheme's file system."""
    bases = require("fsspec", "remote").get_filesystem_class(scheme).__mro__
    return {name for base in bases for name in inspect.signature(base.__init__).parameters}
