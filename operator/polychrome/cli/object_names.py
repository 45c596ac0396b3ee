"""Checks the names of Kubernetes objects that a user gives.

A name goes into a request's path, where an empty one would address the whole collection.
"""

from polychrome.api.fields import ObjectName
from polychrome.api.model import Model


class _Named(Model):
    """An object's name, as a model so that it can be validated."""

    name: ObjectName


def checked_name(name: str) -> str:
    return _Named.from_user({"name": name}).name
