"""Questions that a rule may put to the cluster. None of them changes it."""

from msgspec import Struct

from leadline.model.objects import Ref
from leadline.model.steps import Delete, Reflagged, ServerVersion


class Get(Struct, frozen=True):
    ref: Ref


class ListOf(Struct, frozen=True):
    api_version: str
    kind: str
    namespace: str = ""
    metadata_only: bool = False


class TryCreate(Struct, frozen=True):
    """A dry run that creates an object."""

    ref: Ref
    body: bytes


class Access(Struct, frozen=True):
    """Whether the caller may do something."""

    verb: str
    group: str
    resource: str
    namespace: str = ""
    name: str = ""


class RenderAgain(Struct, frozen=True):
    """The manifest's objects from a second render, or Helm's error."""

    assuming: Delete | Reflagged | ServerVersion | None = None


Probe = Get | ListOf | TryCreate | Access | RenderAgain
