"""What a host's name says about where it is."""

import functools

from publicsuffixlist import PublicSuffixList


@functools.cache
def _suffixes() -> PublicSuffixList:
    return PublicSuffixList(accept_unknown=False, only_icann=True)


def is_internet_name(host: str) -> bool:
    """Whether it has a domain under a top-level one that anyone can register in."""
    return _suffixes().privatesuffix(host.rstrip(".")) is not None
