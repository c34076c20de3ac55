"""The base of every record that is read from a file."""

from pydantic import BaseModel, ConfigDict


class Record(BaseModel):
    # Unknown keys are refused, since a misspelt setting would otherwise be ignored in silence.
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)
