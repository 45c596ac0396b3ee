"""Which of a server.json's remotes become one service's.

A service's later remotes are fallbacks, which get its calls and credentials unasked. A server.json
also lists alternatives, such as regions, among which a person has to choose.
"""

import re
from collections.abc import Mapping, Sequence

from polychrome.api.text import excerpt, origin, plain_url
from polychrome.formats.entries import Unusable

_TRANSPORT_SEGMENT = re.compile(r"(mcp|sse|http|stream|streamable(-?http)?|v\d+)?")


def chosen(urls: Mapping[str, str], wanted: Sequence[str]) -> list[str]:
    """Takes and gives places in the file. With nothing wanted, the first endpoint is chosen."""
    firsts = [_matching(urls, text) for text in wanted] or [next(iter(urls))]
    alike = (
        place
        for first in firsts
        for place in urls
        if _endpoint(urls[place]) == _endpoint(urls[first])
    )
    return list(dict.fromkeys([*firsts, *alike]))


def _matching(urls: Mapping[str, str], text: str) -> str:
    wanted = text.lower()
    exact = [place for place, url in urls.items() if url.lower() == wanted]
    by_host = [place for place, url in urls.items() if origin(url).endswith(f"//{wanted}")]
    found = exact or by_host or [place for place, url in urls.items() if wanted in url.lower()]
    if len({_endpoint(urls[place]) for place in found}) != 1:
        listed = excerpt(", ".join(map(plain_url, urls.values())), 1000)
        problem = "several remotes" if found else "no remote"
        raise Unusable("", f"--remote matches {problem}. Give one of: {listed}.")
    return found[0]


def _endpoint(url: str) -> tuple[str, ...]:
    """The same for URLs that differ only in the segments that name a transport."""
    address, _, query = url.partition("?")
    segments = address.split("/")
    path = (each for each in segments[3:] if not _TRANSPORT_SEGMENT.fullmatch(each))
    return "/".join(segments[:3]).lower(), query, *path
