"""The base of everything that a manifest holds."""

from pydantic import BaseModel, ConfigDict


class Record(BaseModel):
    """Immutable, and validated when read."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False, defer_build=True)
