"""The `[weld]` table of lake.toml."""

import re
from collections.abc import Mapping
from typing import Any, Literal, Self

from pydantic import Field, ValidationInfo, field_validator, model_validator

from am_assets.lake.settings import Section, Settings, lower_keys

COMPONENTS = ["strength", "ductility", "toughness", "hardness_factor", "microstructure_balance"]
DEFAULT_PROFILE, FITTED_PROFILE = "structural", "fitted"


class Profile(Section):
    """The weights of the quality index. They are scaled to sum to 1."""

    strength: float = Field(default=0, ge=0, description="Weight of yield strength and UTS")
    ductility: float = Field(default=0, ge=0, description="Weight of elongation and reduction of area")
    toughness: float = Field(default=0, ge=0, description="Weight of the Charpy curve")
    hardness_factor: float = Field(default=0, ge=0, description="Weight of hardness and FATT")
    microstructure_balance: float = Field(default=0, ge=0, description="Weight of the phases")
    charpy_temp_c: float = Field(default=-20, ge=-196, le=200, description="Where the Charpy curve is read")

    @model_validator(mode="after")
    def _has_a_weight(self) -> Self:
        if not any(getattr(self, name) for name in COMPONENTS):
            raise ValueError(f"give a weight above 0 to at least one of {', '.join(COMPONENTS)}.")
        return self

    @property
    def weights(self) -> list[float]:
        given = [getattr(self, name) for name in COMPONENTS]
        return [weight / sum(given) for weight in given]


class WeldClass(Section):
    """The limits of one class. A limit that is left out, or 0, does not apply."""

    min_yield_mpa: float = Field(default=0, ge=0, description="Lowest yield strength")
    min_uts_mpa: float = Field(default=0, ge=0, description="Lowest UTS")
    max_uts_mpa: float = Field(default=0, ge=0, description="Highest UTS")
    min_elongation_pct: float = Field(default=0, ge=0, le=100, description="Lowest elongation")
    min_charpy_j: float = Field(default=0, ge=0, description="Lowest Charpy energy at `charpy_temp_c`")
    charpy_temp_c: float = Field(default=-20, ge=-196, le=200, description="The class's Charpy temperature")

    @model_validator(mode="after")
    def _can_be_met(self) -> Self:
        if 0 < self.max_uts_mpa < max(self.min_uts_mpa, self.min_yield_mpa):
            raise ValueError("max_uts_mpa is below a lower limit, so no weld can meet the class.")
        if not any(self.model_dump(exclude={"charpy_temp_c"}).values()):
            raise ValueError("give at least one limit, such as min_yield_mpa.")
        return self


_SHIPPED: dict[str, dict[str, Any]] = {
    "profiles": {
        name: dict(zip(Profile.model_fields, values, strict=True))
        for name, values in {
            "structural": (0.35, 0.25, 0.25, 0.10, 0.05, -20),
            "pressure_vessel": (0.20, 0.25, 0.30, 0.20, 0.05, -20),
            "low_temperature": (0.15, 0.15, 0.50, 0.10, 0.10, -50),
        }.items()
    },
    "classes": {
        name: dict(zip(WeldClass.model_fields, values, strict=True))
        for name, values in {
            "iso_35": (355, 440, 570, 22, 47, -20),
            "iso_38": (380, 470, 600, 20, 47, -20),
            "iso_42": (420, 500, 640, 20, 47, -20),
            "iso_46": (460, 530, 680, 20, 47, -20),
            "iso_50": (500, 560, 720, 18, 47, -20),
            "e6010": (330, 430, 0, 22, 27, -30),
            "e7018": (400, 490, 0, 22, 27, -30),
        }.items()
    },
}


class WeldSettings(Settings):
    profiles: dict[str, Profile] = Field(
        default_factory=dict,
        validate_default=True,
        description="Profiles of the quality index, added to or laid over the shipped ones",
    )
    classes: dict[str, WeldClass] = Field(
        default_factory=dict,
        validate_default=True,
        description="Class limits, added to or laid over the shipped ones",
    )
    comparison: Literal["full", "quick"] = Field(
        default="full",
        description="`quick` runs the study's comparison on small grids. The served model is the same",
    )
    seed: int = Field(default=0, ge=0, lt=2**31, description="Seed of the folds and the models")

    @field_validator("profiles", "classes", mode="before")
    @classmethod
    def _over_the_shipped(cls, given: Any, info: ValidationInfo) -> Any:
        if not isinstance(given, Mapping):
            return given
        merged: dict[str, Any] = dict(_SHIPPED[str(info.field_name)])
        for name, values in lower_keys(given).items():
            if not re.fullmatch(r"[a-z0-9_]{1,40}", name) or name == FITTED_PROFILE:
                raise ValueError(
                    f"{name!r} cannot be a name: use letters, digits and _, and not {FITTED_PROFILE}."
                )
            merged[name] = (
                merged.get(name, {}) | lower_keys(values) if isinstance(values, Mapping) else values
            )
        return merged
