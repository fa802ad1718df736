"""What routing needs to know of a gateway's build."""

from dataclasses import dataclass
from typing import Protocol

from engine.config.schema import Schemas


class _Build(Protocol):
    @property
    def release(self) -> tuple[int, int]: ...
    @property
    def router_flavor(self) -> str: ...
    @property
    def plugins(self) -> tuple[tuple[str, int | None], ...]: ...
    @property
    def dbless(self) -> bool: ...
    @property
    def role(self) -> str: ...
    @property
    def enterprise(self) -> bool: ...


class Profile(Protocol):
    """`engine.compat.profile.Profile`, which is in a layer above this one."""

    @property
    def build(self) -> _Build: ...
    @property
    def schemas(self) -> Schemas: ...


@dataclass(frozen=True)
class Kong:
    """Equal for gateways that treat every request alike."""

    release: tuple[int, int]
    flavor: str
    priorities: tuple[tuple[str, int | None], ...] = ()
    derives_ids: bool = True
    """A named route's id follows from its name. A database keeps whatever id it has."""
    protocols: tuple[str, ...] = ("http", "https")
    """The protocols of a route that names none."""
    enterprise: bool = False
    workspaces: bool = False
    """Whether its router may also hold the routes of other workspaces."""

    @classmethod
    def of(cls, profile: Profile) -> "Kong":
        build, routes = profile.build, profile.schemas.of("routes")
        field = routes.fields.get("protocols") if routes else None
        protocols = tuple(field.default) if field and field.default else cls.protocols
        loads_files = build.dbless and build.role != "data_plane"
        return cls(
            build.release,
            build.router_flavor,
            build.plugins,
            derives_ids=loads_files,
            protocols=protocols,
            enterprise=build.enterprise,
            workspaces=build.enterprise and not loads_files,
        )

    @property
    def traditional(self) -> bool:
        return self.flavor == "traditional"

    @property
    def ranks_as_measured(self) -> bool:
        """Whether the later routers of this release are known to rank as those of 3.4 and 3.9."""
        return (3, 4) <= self.release <= (3, 9)

    @property
    def hides_credentials(self) -> bool:
        """The default of `hide_credentials` in the authentication plugins."""
        return self.release >= (3, 14)

    @property
    def port_field(self) -> str:
        """From 3.6, a request with no port in its Host header has the listener's port."""
        return "net.dst.port" if self.release >= (3, 6) and not self.traditional else "host.port"
