"""Sending a URL as it was quoted, since a server may check a signature against that very text.

aiohttp would quote it afresh, and so send `%2F` as `/`. That is turned off, for redirects too, and
each request quotes only a path or a query that is not quoted yet.
"""

import re
from typing import Any

import aiohttp
from yarl import URL

_QUOTED = re.compile(r"(?:[\w.~!$&'()*+,;=:@/?\[\]-]|%[0-9A-Fa-f]{2})*", re.ASCII)


def keep_quoting(options: dict[str, Any]) -> dict[str, Any]:
    """The options for fsspec's HTTP file system, unless they choose how to make requests."""
    client = options.get("client_kwargs") or {}
    if options.keys() & {"encoded", "get_client"} or "request_class" in client:
        return options
    client = {"request_class": _Request, "requote_redirect_url": False} | client
    return options | {"encoded": True, "client_kwargs": client}


class _Request(aiohttp.ClientRequest):
    def __init__(self, method: str, url: URL, **settings: Any) -> None:
        fresh = URL(str(url))
        url = URL.build(
            scheme=fresh.scheme,
            authority=fresh.raw_authority,
            path=_choose(url.raw_path, fresh.raw_path),
            query_string=_choose(url.raw_query_string, fresh.raw_query_string),
            encoded=True,
        )
        super().__init__(method, url, **settings)


def _choose(given: str, requoted: str) -> str:
    return given if "%" in given and _QUOTED.fullmatch(given) else requoted
