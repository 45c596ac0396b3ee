"""Writes YAML that Kubernetes reads as it was meant, and that hides no character."""

import re

import yaml

from polychrome.api.text import visible

# Unquoted, these are strings to PyYAML, but may be numbers or booleans to Kubernetes.
_AMBIGUOUS = re.compile(r"[-+.]?[0-9]\S*|[ynYN]")


class _Dumper(yaml.SafeDumper):
    """A YAML dumper that writes no aliases, and quotes strings that could be misread."""

    def ignore_aliases(self, data: object) -> bool:
        return True

    def represent_text(self, text: str) -> yaml.ScalarNode:
        # YAML interprets escapes only between double quotes.
        style = '"' if _AMBIGUOUS.fullmatch(text) or visible(text, keep="\n") != text else None
        style = style or ("|" if "\n" in text else None)
        return self.represent_scalar("tag:yaml.org,2002:str", text, style)


_Dumper.add_representer(str, _Dumper.represent_text)


def to_yaml(data: object) -> str:
    text = yaml.dump(data, Dumper=_Dumper, sort_keys=False, width=100, allow_unicode=True)
    return visible(text, keep="\n")  # It writes Python's escapes, which YAML shares.
