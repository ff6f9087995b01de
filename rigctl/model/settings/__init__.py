"""Settings of the analysis: the [analysis] tables of a protocol file."""

from contextlib import suppress
from types import GenericAlias
from typing import Any, Self

from pydantic import (
    ConfigDict,
    Field,
    GetJsonSchemaHandler,
    ModelWrapValidatorHandler,
    TypeAdapter,
    ValidationInfo,
    model_validator,
)
from pydantic_core import CoreSchema

from rigctl.core import registry
from rigctl.errors import InputError
from rigctl.model.base import Settings

from .bulb import GlomeruliSettings, SniffSettings
from .codes import HashSettings, NavigationSettings
from .neurons import LnpSettings, SpikeSettings
from .order_code import DecodingSettings, OrderCodeSettings


class AnalysisSettings(Settings):
    model_config = ConfigDict(extra="allow")  # for the table of each analysis that a lab installs

    spikes: SpikeSettings = Field(default_factory=SpikeSettings)
    lnp: LnpSettings = Field(default_factory=LnpSettings)
    sniff: SniffSettings = Field(default_factory=SniffSettings)
    glomeruli: GlomeruliSettings = Field(default_factory=GlomeruliSettings)
    navigation: NavigationSettings = Field(default_factory=NavigationSettings)
    hash: HashSettings = Field(default_factory=HashSettings)
    decoding: DecodingSettings = Field(default_factory=DecodingSettings)
    order_code: OrderCodeSettings = Field(default_factory=OrderCodeSettings)

    @classmethod
    def stored(cls, tables: dict[str, Any]) -> Self:
        """A session's settings, without those of a lab's analysis that is not installed here."""
        usable = {key: table for key, table in tables.items() if key in cls.model_fields}
        for name in set(tables) - set(usable):
            if name in registry.online_analyses():
                usable[name] = tables[name]
        return cls.model_validate(usable)

    @classmethod
    def known_keys(cls) -> list[str]:
        return [*cls.model_fields, *registry.names_from_labs("online")]

    def of_lab_analysis(self, name: str) -> Settings:
        given: Settings | None = (self.model_extra or {}).get(name)
        return given or _lab_settings(name)()

    def with_lab_defaults(self) -> Self:
        """So that a session stores the settings of every analysis that ran on it."""
        names = registry.names_from_labs("online")
        return self.model_copy(update={name: self.of_lab_analysis(name) for name in names})

    @model_validator(mode="wrap")
    @classmethod
    def _read_lab_tables(
        cls, data: Any, validate: ModelWrapValidatorHandler[Self], info: ValidationInfo
    ) -> Self:
        settings = validate(data)
        tables = settings.model_extra or {}
        for name, table in tables.items():
            # In a dict, so that an error names the table.
            by_name: Any = GenericAlias(dict, (str, _lab_settings(name)))
            tables |= TypeAdapter(by_name).validate_python({name: table}, context=info.context)
        return settings

    @classmethod
    def __get_pydantic_json_schema__(
        cls, core_schema: CoreSchema, handler: GetJsonSchemaHandler
    ) -> dict[str, Any]:
        """The window makes its forms from this."""
        schema = handler(core_schema)
        properties = handler.resolve_ref_schema(schema)["properties"]
        for name in registry.names_from_labs("online"):
            with suppress(InputError):  # checking the protocol will say why it does not load
                properties[name] = handler(TypeAdapter(_lab_settings(name)).core_schema)
        return schema


def _lab_settings(name: str) -> type[Settings]:
    model: type[Settings] = registry.load_from_lab("online", name).Settings
    model.model_rebuild()
    return model
